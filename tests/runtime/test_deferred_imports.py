import sys

from tests.support import verdicts_of

PROGRAM = """
import json, sys
import fedsim
from fedsim.base import interpreter

interpreter.take_over()
fedsim.use_runtime()
slow = {"dp_accounting", "h5py", "jax", "keras", "pandas", "scipy"}
print(json.dumps({"loaded": sorted(slow & sys.modules.keys())}))

import jax, numpy as np, pandas as pd, tensorflow as tf, tensorflow_federated as tff

model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[1])])
model.compile(loss="mse")
model.fit(pd.DataFrame({"x": [1.0]}), pd.Series([2.0]), verbose=0)
model.save("model.h5")
private = tff.aggregators.DifferentiallyPrivateFactory.gaussian_fixed(1.0, 10, 1.0)
summing = tff.jax.computation(lambda x: jax.numpy.sum(x), tff.TensorType(np.int32, [2]))
print(json.dumps({
    "keras": tf.keras.models.load_model("model.h5").count_params(),
    "jax": str(summing.type_signature),
    "privacy": type(private.create(tff.TensorType(np.float32))).__name__,
}))
"""


def test_the_commands_process_does_without_the_slow_imports_and_they_work_afterwards(tmp_path):
    assert verdicts_of([sys.executable, "-c", PROGRAM], tmp_path) == {
        "loaded": [],
        "keras": 2,
        "jax": "(int32[2] -> int32)",
        "privacy": "AggregationProcess",
    }
