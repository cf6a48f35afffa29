"""The options of the commands that use published models."""

import dataclasses

from fedsim.base.errors import InputError
from fedsim.base.options import Config, option, when
from fedsim.jobs.config import LaunchConfig

NAMING = (
    "RUN:NUMBER, RUN:latest, RUN:best, the model's own name, or latest for the newest of any run."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RegistryConfig(Config):
    """The option of every command that reads published models."""

    root_output_dir: str = option(
        dataclasses.MISSING, "The folder that the runs wrote to.", defines_run=False
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class OneModelConfig(RegistryConfig):
    """The options of a command that uses one published model."""

    model: str = option("latest", f"It may be given bare. {NAMING}", defines_run=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnyModelConfig(OneModelConfig):
    """The options of a command that uses a global model or a personal one."""

    client: str | None = option(
        None, "Use the personal model of the training client with this id, not the global model."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig(AnyModelConfig):
    """The options of `fedsim predict`."""

    data: str = option(
        dataclasses.MISSING,
        "The new examples, as training had them, with or without labels: a table, a file of "
        "arrays or of texts, an image, or a folder.",
    )
    output: str = option(
        dataclasses.MISSING, "The .csv file to write. Only earlier predictions are replaced."
    )
    header: str | None = option(
        None,
        "Whether the first row of a text table names its columns. By default as in training.",
        choices=("yes", "no"),
    )
    decimal_mark: str | None = option(
        None,
        "Settles whether 1,234 and 1.234 are above a thousand or below two.",
        choices=("point", "comma"),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig(AnyModelConfig):
    """The options of `fedsim models export`."""

    output: str = option(
        dataclasses.MISSING, "A new file that ends in .keras, or a new folder for a SavedModel."
    )
    raw: bool = option(
        False,
        "Make a .keras file take named columns, and return labels and probabilities, as a "
        "SavedModel's predict does.",
    )
    bare: bool = option(
        False, "Write the network alone. It takes encoded examples, and returns a scaled target."
    )

    def check(self) -> None:
        super().check()
        if self.raw and self.bare:
            raise InputError("Give --raw or --bare, not both.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ValidateConfig(OneModelConfig):
    """The options of `fedsim validate`."""

    generations: int = option(
        50, "Use the clients that took part in this many generations, up to the model.", at_least=1
    )
    name: str | None = option(None, "The name in TensorBoard; by default RUN-validation.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MatchConfig(LaunchConfig, RegistryConfig):
    """The options of `fedsim match`."""

    models: tuple[str, ...] = option(
        (),
        f"Two models, which may be given bare: {NAMING} For a tournament, any models or whole "
        "runs; by default all.",
    )
    tournament: int | None = option(
        None, "Play this many matches, each between the most informative pair.", at_least=1
    )
    dry_run: bool = option(
        False, "Print the Jobs' manifests, and submit none.", only=when("launcher", "kubernetes")
    )
    leg: int | None = option(
        None,
        "Play only this leg and write it to a file, as a Job does.",
        at_least=1,
        at_most=2,
        only=when("launcher", "local"),
    )

    def check(self) -> None:
        super().check()
        if self.tournament and (self.leg or self.dry_run):
            raise InputError(
                "A tournament chooses each pair by the results so far, so it has no --leg or "
                "--dry_run. Name two models."
            )
        if not self.tournament and len(self.models) != 2:
            raise InputError(
                "A match needs two models with a space between, as in: fedsim match E:1 E:latest. "
                "To let fedsim choose pairs, pass --tournament=10."
            )
