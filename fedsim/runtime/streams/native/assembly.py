"""Writes nodes as a program for the kernel, whose tensors are in numbered registers."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from fedsim.runtime.compiler.nodes import Body, Node
from fedsim.runtime.compiler.sessions import node_of
from fedsim.runtime.streams.native import operations

LOOPS = ("While", "StatelessWhile")
_SIGNS = {"AddV2": 1, "Sub": -1}


@dataclasses.dataclass
class _Instruction:
    name: str
    inputs: list[int]
    outputs: list[int]
    options: list[int] = dataclasses.field(default_factory=list)
    inner: list["_Instruction"] = dataclasses.field(default_factory=list)  # A loop's.
    released: list[int] = dataclasses.field(default_factory=list)


class Assembly:
    """`text` and `constants` compute `results` from `arguments`, through some nodes of a body."""

    def __init__(
        self,
        body_of: Callable[[str], Body],
        body: Body,
        nodes: Sequence[Node],
        arguments: Sequence[str],
        results: Sequence[str],
    ):
        self._body_of, self._registers = body_of, itertools.count()
        self._constants: dict[bytes, int] = {}
        self._values: dict[int, Any] = {}
        given = self._new(arguments)
        code, made = self._write(body, nodes, dict(zip(arguments, given, strict=True)), results)
        code = self._finished(code, made)
        lines = [str(next(self._registers)), *map(_listed, (given, [*self._values], made))]
        for one in _flat(code):
            lists = map(_listed, (one.inputs, one.outputs, one.options, one.released))
            lines.append(" ".join([one.name, *lists]))
        self.text, self.constants = "\n".join(lines), list(self._values.values())

    def _new(self, tensors: Iterable[Any]) -> list[int]:
        return [next(self._registers) for _ in tensors]

    def _write(
        self, body: Body, nodes: Iterable[Node], held: dict[str, int], results: Sequence[str]
    ) -> tuple[list[_Instruction], list[int]]:
        def register(tensor: str) -> int:
            return held[tensor] if tensor in held else self._constant(body.nodes[node_of(tensor)])

        code = []
        for node in nodes:
            if node.op != "Const":
                inputs, outputs = [*map(register, node.inputs)], self._new(node.outputs)
                held.update(zip(node.outputs, outputs, strict=True))
                code += self._instructions(node, inputs, outputs)
        return code, [*map(register, results)]

    def _constant(self, node: Node) -> int:
        value = node.attribute("value").tensor
        if (key := value.SerializeToString()) not in self._constants:
            self._constants[key] = next(self._registers)
            self._values[self._constants[key]] = value
        return self._constants[key]

    def _instructions(self, node: Node, inputs: list[int], outputs: list[int]) -> list[Any]:
        if node.op in LOOPS:
            return [_Instruction("Move", inputs, outputs), self._loop(node, outputs)]
        if node.op == "AddN":
            sums = [inputs[0], *self._new(inputs[1:])]
            terms = zip(sums, inputs[1:], sums[1:], strict=False)
            code = [_Instruction("AddV2", [a, b], [total]) for a, b, total in terms]
            return [*code, _Instruction("Move", sums[-1:], outputs)]
        name = "AddV2" if node.op == "BiasAdd" else node.op
        return [_Instruction(name, inputs, outputs, operations.options(node))]

    def _loop(self, node: Node, variables: list[int]) -> _Instruction:
        def write(attribute: str) -> tuple[list[_Instruction], list[int]]:
            body = self._body_of(node.attribute(attribute).func.name)
            held = dict(zip(body.arguments, variables, strict=True))
            return self._write(body, body.nodes.values(), held, body.results)

        (test, goes_on), (turn, after) = write("cond"), write("body")
        test = self._finished(test, goes_on)
        changed = [i for i, variable in enumerate(variables) if after[i] != variable]
        move = _Instruction("Move", [after[i] for i in changed], [variables[i] for i in changed])
        turn = self._finished([*turn, move], variables)
        lengths = [len(list(_flat(code))) for code in (test, turn)]
        return _Instruction("Loop", variables, [], [*lengths, *goes_on], test + turn)

    def _finished(self, code: list[_Instruction], kept: list[int]) -> list[_Instruction]:
        """Folds into products what it can, and frees each tensor at its last use."""
        code = self._folded(_shapes_first(code), kept)
        own, live = {register for one in code for register in one.outputs}, set(kept)
        for one in reversed(code):
            one.released = sorted(own.intersection(one.inputs + one.outputs) - live)
            live = live.difference(one.outputs).union(one.inputs)
        return code

    def _folded(self, code: list[_Instruction], kept: list[int]) -> list[_Instruction]:
        """`w - transpose(x) @ g`, a step of SGD, becomes one pass over `w`."""
        uses = collections.Counter([*kept, *(register for one in code for register in one.inputs)])
        sole: dict[int, _Instruction] = {}  # What made each tensor that has one use.
        for one in code:
            makers = [sole.get(register) for register in one.inputs]
            if one.name == "MatMul":
                one.options.append(1)
                if (first := makers[0]) and self._is_transposition(first):
                    one.inputs[0], one.options[0] = first.inputs[0], 1 - one.options[0]
                    first.name = ""
            for side in {"AddV2": (1, 0), "Sub": (1,)}.get(one.name, ()):
                product = makers[side]
                if product and product.name == "MatMul" and len(product.inputs) == 2:
                    one.options = [*product.options[:2], _SIGNS[one.name]]
                    one.name, one.inputs = "MatMul", [*product.inputs, one.inputs[1 - side]]
                    product.name = ""
                    break
            sole.update({register: one for register in one.outputs if uses[register] == 1})
        return [one for one in code if one.name]

    def _is_transposition(self, one: _Instruction) -> bool:
        order = self._values.get(one.inputs[-1]) if one.name == "Transpose" else None
        return order is not None and tf.make_ndarray(order).tolist() == [1, 0]


def _shapes_first(code: list[_Instruction]) -> list[_Instruction]:
    """Reads a shape when its tensor is made. Gradients read many, and would keep the tensors."""
    made: dict[int, int] = {}
    places = []
    for place, one in enumerate(code):
        places.append(made.get(one.inputs[0], -1) if one.name == "Shape" else place)
        made.update(dict.fromkeys(one.inputs if one.name == "Loop" else one.outputs, places[-1]))
    return [code[i] for i in sorted(range(len(code)), key=places.__getitem__)]


def _flat(code: list[_Instruction]) -> Iterator[_Instruction]:
    for one in code:
        yield one
        yield from _flat(one.inner)


def _listed(numbers: Sequence[int]) -> str:
    return " ".join(map(str, [len(numbers), *numbers]))
