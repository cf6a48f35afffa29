"""Chooses some of a model's weights by the names of their layers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self, TypeVar

from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.model import Model

Part = TypeVar("Part")


def layers_of(weight_names: Iterable[str]) -> list[str]:
    """Returns the layers that own these weights, in order. "dense_1" owns "dense_1/kernel"."""
    return list(dict.fromkeys(name.rpartition("/")[0] or name for name in weight_names))


def statistic_names(model: Model) -> list[str]:
    """Returns the names of the weights that training changes without a gradient."""
    names = model.weight_names().non_trainable
    return [names[index] for index in model.statistics]


class Selection(NamedTuple):
    """Some places in a list of weights."""

    is_chosen: tuple[bool, ...]

    @classmethod
    def of(cls, layers: Sequence[str], weight_names: Sequence[str]) -> Self:
        """Chooses the weights of these layers, and of the layers within them."""
        return cls(tuple(any(_owns(layer, name) for layer in layers) for name in weight_names))

    def chosen(self, parts: Sequence[Part]) -> list[Part]:
        """Returns the parts at the chosen places."""
        return [part for part, chosen in zip(parts, self.is_chosen, strict=True) if chosen]

    def replace(self, parts: Sequence[Part], new: Sequence[Part]) -> list[Part]:
        """Returns all the parts, with `new` at the chosen places."""
        remaining = iter(new)
        pairs = zip(parts, self.is_chosen, strict=True)
        return [next(remaining) if chosen else part for part, chosen in pairs]

    def inverse(self) -> "Selection":
        """Returns the other places."""
        return Selection(tuple(not chosen for chosen in self.is_chosen))


def checked(layers: str | Iterable[str], weight_names: Sequence[str], source: str) -> list[str]:
    """Returns one name or several as a list, or refuses a name that owns none of the weights."""
    names = [layers] if isinstance(layers, str) else list(layers)
    known = layers_of(weight_names)
    for layer in names:
        if not any(_owns(layer, name) for name in weight_names):
            raise InputError(
                f'{source}: the model has no layer "{layer}" that trains. Choose from: '
                f"{', '.join(known)}.{did_you_mean(layer, known)}"
            )
    return names


def _owns(layer: str, weight_name: str) -> bool:
    return f"{weight_name}/".startswith(f"{layer}/")
