"""Operations on each entry by itself, for which padding needs no mask."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.carrying import TensorList, Value
from fedsim.runtime.lanes.operations import lists
from fedsim.runtime.lanes.operations.table import operation, require
from fedsim.runtime.lanes.padded import Array, Tensor, aligned, namespace

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772

# These have the same name in NumPy and in JAX.
_BY_NAME = {
    **{"Add": "add", "AddV2": "add", "Sub": "subtract", "Mul": "multiply", "Neg": "negative"},
    **{"RealDiv": "divide", "FloorDiv": "floor_divide", "FloorMod": "mod", "Pow": "power"},
    **{"Maximum": "maximum", "Minimum": "minimum", "ClipByValue": "clip", "SelectV2": "where"},
    **{"Abs": "abs", "Sign": "sign", "Floor": "floor", "Ceil": "ceil", "Round": "round"},
    **{"Square": "square", "Sqrt": "sqrt", "Reciprocal": "reciprocal", "Rint": "rint"},
    **{"Exp": "exp", "Expm1": "expm1", "Log": "log", "Log1p": "log1p", "Tanh": "tanh"},
    **{"Sin": "sin", "Cos": "cos", "Tan": "tan", "Sinh": "sinh", "Cosh": "cosh"},
    **{"Asin": "arcsin", "Acos": "arccos", "Atan": "arctan", "Atan2": "arctan2"},
    **{"IsFinite": "isfinite", "IsNan": "isnan", "IsInf": "isinf"},
    **{"Equal": "equal", "NotEqual": "not_equal", "Less": "less", "LessEqual": "less_equal"},
    **{"Greater": "greater", "LogicalNot": "logical_not"},
    **{"LogicalAnd": "logical_and", "LogicalOr": "logical_or", "BitwiseXor": "bitwise_xor"},
    **{"BitwiseAnd": "bitwise_and", "BitwiseOr": "bitwise_or"},
    **{"LeftShift": "left_shift", "RightShift": "right_shift"},
}

# A gradient takes the gradient by the output (dy), and the input (x) or the output (y).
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


def each_entry(formula: Callable[..., Array], *tensors: Tensor) -> Tensor:
    operands, lengths = aligned(tensors)
    array = formula(*(operand.array for operand in operands))
    if lengths and array.dtype.kind == "f":
        # Padding hides a broadcast of one row that is known only now, as in `x - x[n - 1 :]`.
        # Its result and gradient would be wrong, so it gives NaN, which a run reports.
        for axis, length in lengths.items():
            for x in operands:
                own = axis - array.ndim + x.rank
                if own in x.lengths and x.shape[own] > 1 and x.lengths[own] is not length:
                    array = jnp.where(x.lengths[own] == length, array, np.nan)
    return Tensor(array, lengths)


def by_name(name: str, *tensors: Tensor) -> Tensor:
    return each_entry(getattr(namespace(*tensors), name), *tensors)


for _op, _name in _BY_NAME.items():
    operation(_op)(functools.partial(by_name, _name))
for _op, _formula in _FORMULAS.items():
    operation(_op)(functools.partial(each_entry, _formula))


@operation("CheckNumerics", "EnsureShape", "PreventGradient", "Snapshot")
def unchanged(x: Value) -> Value:
    return x


@operation("GreaterEqual")
def at_least(a: Tensor, b: Tensor) -> Tensor:
    """A window that holds its batch is the batch's own tensor, so this is known of it at once."""
    if a is b and a.dtype.kind == "i" and not a.rank:
        return Tensor(np.array(True))
    return by_name("greater_equal", a, b)


@operation("AddN")
def add_all(*values: Any) -> Value:
    add = lists.added if isinstance(values[0], TensorList) else functools.partial(by_name, "add")
    return functools.reduce(add, values)


@operation("Select")
def select_rows(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The first version of `tf.where`, in which a vector chooses whole rows."""
    shape = condition.shape + (1,) * (a.rank - condition.rank)
    return by_name("where", condition.like(condition.array.reshape(shape)), a, b)


@operation("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return x.like(jnp.where(x.array > 0, x.array, alpha * x.array))


@operation("LeakyReluGrad")
def leaky_relu_gradient(dy: Tensor, x: Tensor, *, alpha: float) -> Tensor:
    return each_entry(lambda dy, x: jnp.where(x > 0, dy, alpha * dy), dy, x)


@operation("BiasAdd")
def add_bias(x: Tensor, bias: Tensor, *, data_format: str) -> Tensor:
    trailing = x.rank - 2 if data_format == "NCHW" else 0
    return by_name("add", x, bias.like(bias.array.reshape(-1, *[1] * trailing)))


@operation("Cast")
def cast(x: Tensor, *, DstT: str) -> Tensor:
    return x.like(x.array.astype(jnp.dtype(DstT)))


@operation("Bitcast")
def bitcast(x: Tensor, *, type: str) -> Tensor:
    require(x.dtype != bool, "a bitcast of booleans")
    return x.like(jax.lax.bitcast_convert_type(x.array, np.dtype(type)))
