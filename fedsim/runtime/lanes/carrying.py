"""Values as plain arrays and back, for what a loop carries or a list holds."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from fedsim.runtime.compiler.plan import CannotLowerError
from fedsim.runtime.lanes.padded import Array, Tensor, bounded


class Form(NamedTuple):
    """What is known of a tensor when the program is compiled."""

    shape: tuple[int, ...]
    dtype: np.dtype
    padded: tuple[int, ...]
    bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None

    @classmethod
    def of(cls, tensor: Tensor, with_bounds: bool = False) -> "Form":
        bounds = None
        if with_bounds and tensor.dtype.kind == "i" and tensor.rank <= 1 and not tensor.lengths:
            least, most = tensor.bounds
            bounds = tuple(least.flat), tuple(most.flat)
        return cls(tensor.shape, tensor.dtype, tuple(sorted(tensor.lengths)), bounds)

    def widened(self, other: "Form") -> "Form":
        """Returns the form that holds the tensors of both."""
        padded = tuple(sorted({*self.padded, *other.padded}))
        if len(self.shape) != len(other.shape) or any(
            a != b and axis not in padded
            for axis, (a, b) in enumerate(zip(self.shape, other.shape, strict=True))
        ):
            raise CannotLowerError("a tensor in it changes shape within a loop or a branch")
        bounds = None
        if self.bounds and other.bounds:
            least = tuple(map(min, self.bounds[0], other.bounds[0]))
            bounds = least, tuple(map(max, self.bounds[1], other.bounds[1]))
        return Form(tuple(map(max, self.shape, other.shape)), self.dtype, padded, bounds)

    def arrays(self, tensor: Tensor) -> list[Array]:
        """Returns a tensor that fits this form as its array and its lengths."""
        array = jnp.asarray(tensor.array)
        if tensor.shape != self.shape:
            array = jnp.pad(array, [(0, a - b) for a, b in zip(self.shape, tensor.shape)])  # noqa: B905
        return [array, *(jnp.asarray(tensor.length(axis), np.int32) for axis in self.padded)]

    def tensor(self, arrays: list[Array]) -> Tensor:
        if self.bounds:
            least, most = (np.reshape(bound, self.shape) for bound in self.bounds)
            return bounded(arrays[0], least, most)
        return Tensor(arrays[0], dict(zip(self.padded, arrays[1:], strict=True)))


class TensorList(NamedTuple):
    """TensorFlow's list, in which Keras's recurrent layers and their gradients keep each step."""

    capacity: int | None  # None until a loop shows how much is pushed.
    size: Tensor
    form: Form | None = None  # Of an item. None until one is written.
    stacks: tuple[Array, ...] = ()  # Each of `Form.arrays`, for all the items.

    def holding(self, form: Form) -> "TensorList":
        """Returns the same list, ready for items of this form too."""
        if self.capacity is None:
            raise CannotLowerError("it takes the gradient of a loop of unknown length")
        if self.form is None:
            blank = form.arrays(Tensor(jnp.zeros(form.shape, form.dtype)))
            stacks = tuple(jnp.zeros((self.capacity, *a.shape), a.dtype) for a in blank)
            return self._replace(form=form, stacks=stacks)
        form = self.form.widened(form)
        items, *lengths = self.stacks
        if form.shape != self.form.shape:
            more = [(0, a - b) for a, b in zip(form.shape, self.form.shape, strict=True)]
            items = jnp.pad(items, [(0, 0), *more])
        known = dict(zip(self.form.padded, lengths, strict=True))
        whole = (jnp.full(self.capacity, self.form.shape[a], np.int32) for a in form.padded)
        lengths = [known.get(axis, full) for axis, full in zip(form.padded, whole, strict=True)]
        return self._replace(form=form, stacks=(items, *lengths))


Value = Tensor | TensorList


def widened(value: Value, other: Value) -> Value:
    """Returns `value` in a form that `other` has too. It is `value` itself if that will do."""
    if isinstance(value, TensorList):
        assert isinstance(other, TensorList)
        if value.size.is_constant and not _is_same_constant(value.size, other.size):
            value = value._replace(size=Tensor(jnp.asarray(value.size.array)))
        if other.form is None or (value.form and value.form.widened(other.form) == value.form):
            return value
        return value.holding(other.form)
    assert isinstance(other, Tensor)
    form = Form.of(value).widened(Form.of(other))
    return value if form == Form.of(value) else form.tensor(form.arrays(value))


def _is_same_constant(a: Tensor, b: Tensor) -> bool:
    return b.is_constant and bool(a.array == b.array)


def as_arrays(value: Value, like: Value) -> list[Array]:
    if isinstance(like, Tensor):
        assert isinstance(value, Tensor)
        return Form.of(like).arrays(value)
    assert isinstance(value, TensorList)
    stacks = value.holding(like.form).stacks if like.form else ()
    return [jnp.asarray(value.size.array), *stacks]


def from_arrays(arrays: list[Array], like: Value) -> Value:
    if isinstance(like, Tensor):
        return Form.of(like).tensor(arrays)
    count = like.size if like.size.is_constant else Tensor(arrays[0])
    return like._replace(size=count, stacks=tuple(arrays[1:]))
