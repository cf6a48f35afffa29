"""Operations on each entry by itself, for which padding needs no mask."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.loop_values import TensorList, Value
from fedsim.runtime.lanes.operations import lists
from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import (
    Array,
    Lengths,
    Tensor,
    array_module,
    crop_to_broadcast,
    require,
)

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772

# TensorFlow's name, and that of the function in both NumPy and `jax.numpy`.
_NUMPY_NAMES = {
    "Abs": "abs",
    "Acos": "arccos",
    "Add": "add",
    "AddV2": "add",
    "Asin": "arcsin",
    "Atan": "arctan",
    "Atan2": "arctan2",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Ceil": "ceil",
    "ClipByValue": "clip",
    "Cos": "cos",
    "Cosh": "cosh",
    "Equal": "equal",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "FloorDiv": "floor_divide",
    "FloorMod": "mod",
    "Greater": "greater",
    "IsFinite": "isfinite",
    "IsInf": "isinf",
    "IsNan": "isnan",
    "LeftShift": "left_shift",
    "Less": "less",
    "LessEqual": "less_equal",
    "Log": "log",
    "Log1p": "log1p",
    "LogicalAnd": "logical_and",
    "LogicalNot": "logical_not",
    "LogicalOr": "logical_or",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "Mul": "multiply",
    "Neg": "negative",
    "NotEqual": "not_equal",
    "Pow": "power",
    "RealDiv": "divide",
    "Reciprocal": "reciprocal",
    "RightShift": "right_shift",
    "Rint": "rint",
    "Round": "round",
    "SelectV2": "where",
    "Sign": "sign",
    "Sin": "sin",
    "Sinh": "sinh",
    "Sqrt": "sqrt",
    "Square": "square",
    "Sub": "subtract",
    "Tan": "tan",
    "Tanh": "tanh",
}

# These always run in JAX, even on constants.
_FORMULAS: dict[str, Callable[..., Array]] = {
    "SquaredDifference": lambda a, b: jnp.square(a - b),
    "DivNoNan": lambda a, b: jnp.where(b == 0, 0, a / b),
    "MulNoNan": lambda a, b: jnp.where(b == 0, 0, a * b),
    "Xdivy": lambda a, b: jnp.where(a == 0, 0, a / b),
    "Xlogy": jax.scipy.special.xlogy,
    "Rsqrt": jax.lax.rsqrt,
    "Erf": jax.lax.erf,
    "Erfc": jax.lax.erfc,
    "Erfinv": jax.lax.erf_inv,
    "Ndtri": jax.scipy.special.ndtri,
    "Lgamma": jax.lax.lgamma,
    "Digamma": jax.lax.digamma,
    "Sigmoid": jax.nn.sigmoid,
    "Relu": lambda x: jnp.maximum(x, 0),
    "Relu6": jax.nn.relu6,
    "Elu": jax.nn.elu,
    "Selu": jax.nn.selu,
    "Softplus": jax.nn.softplus,
    "Softsign": jax.nn.soft_sign,
    "ReluGrad": lambda dy, x: jnp.where(x > 0, dy, 0),
    "Relu6Grad": lambda dy, x: jnp.where((x > 0) & (x < 6), dy, 0),
    "EluGrad": lambda dy, y: jnp.where(y < 0, dy * (y + 1), dy),
    "SeluGrad": lambda dy, y: dy * jnp.where(y < 0, y + _SELU_SCALE * _SELU_ALPHA, _SELU_SCALE),
    "SoftplusGrad": lambda dy, x: dy * jax.nn.sigmoid(x),
    "SoftsignGrad": lambda dy, x: dy / jnp.square(1 + jnp.abs(x)),
    "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
    "TanhGrad": lambda y, dy: dy * (1 - y * y),
    "SqrtGrad": lambda y, dy: dy * 0.5 / y,
    "RsqrtGrad": lambda y, dy: dy * -0.5 * y * y * y,
    "ReciprocalGrad": lambda y, dy: -dy * y * y,
}


def _apply(formula: Callable[..., Array], *tensors: Tensor) -> Tensor:
    operands, lengths = crop_to_broadcast(tensors)
    array = formula(*(operand.array for operand in operands))
    if lengths and array.dtype.kind == "f":
        array = _nan_unless_lengths_agree(array, lengths, operands)
    return Tensor(array, lengths)


def _nan_unless_lengths_agree(result: Array, lengths: Lengths, operands: list[Tensor]) -> Array:
    """Padding hides a broadcast of one row that only the data shows, as in `x - x[n - 1 :]`.

    Its result and gradient would be wrong, so it gives NaN instead, which a run reports.
    """
    for axis, length in lengths.items():
        for operand in operands:
            operand_axis = axis - result.ndim + operand.rank
            if operand_axis not in operand.lengths or operand.shape[operand_axis] <= 1:
                continue
            operand_length = operand.lengths[operand_axis]
            if operand_length is not length:
                result = jnp.where(operand_length == length, result, np.nan)
    return result


def _apply_numpy(name: str, *tensors: Tensor) -> Tensor:
    """Applies the function of this name, in NumPy to constants and otherwise in JAX."""
    return _apply(getattr(array_module(*tensors), name), *tensors)


for _op, _name in _NUMPY_NAMES.items():
    operation(_op)(functools.partial(_apply_numpy, _name))
for _op, _formula in _FORMULAS.items():
    operation(_op)(functools.partial(_apply, _formula))


@operation("CheckNumerics", "EnsureShape", "PreventGradient", "Snapshot")
def identity(x: Value) -> Value:
    return x


@operation("GreaterEqual")
def greater_equal(a: Tensor, b: Tensor) -> Tensor:
    """A window that holds its whole batch is the batch size's own tensor, so this is constant."""
    if a is b and a.dtype.kind == "i" and a.rank == 0:
        return Tensor(np.array(True))
    return _apply_numpy("greater_equal", a, b)


@operation("AddN")
def add_n(*values: Value) -> Value:
    """Adds tensors, or lists of them item by item."""
    return functools.reduce(_add, values)


def _add(a: Value, b: Value) -> Value:
    if isinstance(a, TensorList):
        assert isinstance(b, TensorList)
        return lists.add_lists(a, b)
    assert isinstance(b, Tensor)
    return _apply_numpy("add", a, b)


@operation("Select")
def select_rows(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The first version of `tf.where`, in which a vector chooses whole rows."""
    shape = condition.shape + (1,) * (a.rank - condition.rank)
    return _apply_numpy("where", condition.with_array(condition.array.reshape(shape)), a, b)


@operation("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return x.with_array(jnp.where(x.array > 0, x.array, alpha * x.array))


@operation("LeakyReluGrad")
def leaky_relu_gradient(dy: Tensor, x: Tensor, *, alpha: float) -> Tensor:
    return _apply(lambda dy, x: jnp.where(x > 0, dy, alpha * dy), dy, x)


@operation("BiasAdd")
def add_bias(x: Tensor, bias: Tensor, *, data_format: str) -> Tensor:
    axes_after_channels = x.rank - 2 if data_format == "NCHW" else 0
    bias = bias.with_array(bias.array.reshape(-1, *[1] * axes_after_channels))
    return _apply_numpy("add", x, bias)


@operation("Cast")
def cast(x: Tensor, *, DstT: str) -> Tensor:
    return x.with_array(x.array.astype(jnp.dtype(DstT)))


@operation("Bitcast")
def bitcast(x: Tensor, *, type: str) -> Tensor:
    require(x.dtype != bool, "a bitcast of booleans")
    return x.with_array(jax.lax.bitcast_convert_type(x.array, np.dtype(type)))
