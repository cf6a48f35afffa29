"""The order in which a model uses its weights, which need not be that in which it lists them."""

from fedsim.models.keras import graphs
from fedsim.models.keras.tracing import Trace


def order_of_use(trace: Trace) -> list[int]:
    """Returns the trainable weights' indices, as they meet the examples. Unused ones lead."""
    # For each node that does not depend on the examples, the weights that it does depend on.
    weights_in = {graphs.node_of(name): {index} for index, name in enumerate(trace.trainable)}
    has_examples = {graphs.node_of(trace.examples)}
    used: list[int] = []
    for node in graphs.needed_nodes(trace.graph, [trace.outputs]):
        sources = [graphs.node_of(name) for name in graphs.data_inputs(node)]
        weights = {index for source in sources for index in weights_in.get(source, ())}
        if has_examples.intersection(sources):
            has_examples.add(node.name)
            used += sorted(weights.difference(used))
        elif weights:
            weights_in[node.name] = weights
    return [*(index for index in range(len(trace.trainable)) if index not in used), *used]
