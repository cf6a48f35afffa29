"""The table of algorithms, and the options of local training."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from fedsim.algorithms.aggregation_config import AggregationConfig
from fedsim.algorithms.optimizer_config import OptimizerConfig
from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.base.options import Condition, option, when, when_given
from fedsim.clock.config import ClockConfig
from fedsim.clock.costs import Training

WHOLE_CLIENT = -1
_DEFAULT_BUFFER_SIZE = 10


@dataclasses.dataclass(frozen=True)
class Entry:
    """A line of the table: where an algorithm is, and what it does to the other options."""

    builder: str  # As "module:class".
    # Options that the algorithm sets, and whose flags are therefore refused.
    fixes: Mapping[str, object] = dataclasses.field(default_factory=dict)
    # Values for options that were not given.
    defaults: Mapping[str, object] = dataclasses.field(default_factory=dict)
    # The beginnings of the names of options that it does not use, which are refused too.
    ignores: tuple[str, ...] = ()
    # Whether clients have models of their own, for what must know before TensorFlow loads.
    is_personal: bool = False
    is_asynchronous: bool = False


_FEDAVG = "fedsim.algorithms.fedavg:FedAvg"
# Privacy is refused where clients send or keep more than their change, which it would not cover.
_PRIVACY = ("noise_multiplier", "target_epsilon")
_SERVER = ("server_", "client_weighting", "aggregator", *_PRIVACY)
_PRIVATE_LAYERS = "private_layers"
_UPDATES = ("update_clip", "top_k", "quantization", "attack")
_BESIDE_A_PERSONAL_MODEL = (*_PRIVACY, _PRIVATE_LAYERS, "finetune")
# The options of rounds that wait for a cohort, and those of rounds that do not.
SYNCHRONOUS_OPTIONS = ("round_deadline_s", "overselect", "client_dropout_rate", *_PRIVACY)
ASYNCHRONOUS_OPTIONS = ("concurrency", "buffer_size", "max_staleness")
_ASYNCHRONOUS_DEFAULTS = {"client_weighting": "uniform", "client_profiles": "lognormal"}


def _adaptive(optimizer: str) -> Entry:
    """Algorithm 2 of Reddi et al. (2021), with their betas and tau."""
    return Entry(
        _FEDAVG,
        fixes={"server_optimizer": optimizer, "server_bias_correction": False},
        defaults={
            "server_learning_rate": 0.01,
            "server_beta_2": 0.99,
            "server_epsilon": 1e-3,
            "server_initial_accumulator": 1e-6,
        },
    )


def _weighting(name: str) -> Condition:
    return Condition(
        f"--algorithm=fedbuff|fedasync and --staleness_weighting={name}",
        lambda config: config.is_known_to_be_asynchronous and config.staleness_weighting == name,
    )


ALGORITHMS = {
    "fedavg": Entry(_FEDAVG),
    "fedsgd": Entry(
        _FEDAVG,
        fixes={"client_batch_size": WHOLE_CLIENT, "client_optimizer": "sgd", "shuffle": False},
        ignores=("client_epochs", "client_steps"),
    ),
    "fedavgm": Entry(_FEDAVG, fixes={"server_optimizer": "momentum"}),
    "fedadam": _adaptive("adam"),
    "fedadagrad": _adaptive("adagrad"),
    "fedyogi": _adaptive("yogi"),
    "fedprox": Entry("fedsim.algorithms.fedprox:FedProx"),
    "fednova": Entry("fedsim.algorithms.fednova:FedNova", ignores=_PRIVACY),
    "scaffold": Entry(
        "fedsim.algorithms.scaffold:Scaffold",
        fixes={"client_optimizer": "sgd"},
        defaults={"client_weighting": "uniform"},
        ignores=(*_PRIVACY, _PRIVATE_LAYERS),
    ),
    "feddyn": Entry(
        "fedsim.algorithms.feddyn:FedDyn",
        fixes={"client_weighting": "uniform"},
        ignores=(*_PRIVACY, _PRIVATE_LAYERS),
    ),
    "moon": Entry("fedsim.algorithms.moon:Moon", ignores=(*_PRIVACY, _PRIVATE_LAYERS)),
    "fedper": Entry("fedsim.algorithms.fedper:FedPer", ignores=("finetune",), is_personal=True),
    "fedrep": Entry("fedsim.algorithms.fedrep:FedRep", ignores=("finetune",), is_personal=True),
    "fedbn": Entry("fedsim.algorithms.fedbn:FedBN", ignores=("finetune",), is_personal=True),
    "ditto": Entry(
        "fedsim.algorithms.ditto:Ditto", ignores=_BESIDE_A_PERSONAL_MODEL, is_personal=True
    ),
    "apfl": Entry(
        "fedsim.algorithms.apfl:Apfl",
        fixes={"client_optimizer": "sgd"},
        ignores=_BESIDE_A_PERSONAL_MODEL,
        is_personal=True,
    ),
    "pfedme": Entry(
        "fedsim.algorithms.pfedme:PFedMe",
        fixes={"client_optimizer": "sgd"},
        defaults={"client_weighting": "uniform"},
        ignores=_BESIDE_A_PERSONAL_MODEL,
        is_personal=True,
    ),
    "fedbuff": Entry(
        "fedsim.algorithms.fedbuff:FedBuff",
        defaults=_ASYNCHRONOUS_DEFAULTS,
        ignores=SYNCHRONOUS_OPTIONS,
        is_asynchronous=True,
    ),
    "fedasync": Entry(
        "fedsim.algorithms.fedbuff:FedAsync",
        fixes={"buffer_size": 1},
        defaults=_ASYNCHRONOUS_DEFAULTS,
        ignores=SYNCHRONOUS_OPTIONS,
        is_asynchronous=True,
    ),
    "centralized": Entry(
        "fedsim.algorithms.centralized:Centralized",
        fixes={"client_weighting": "uniform"},
        ignores=(
            *_SERVER,
            *_UPDATES,
            _PRIVATE_LAYERS,
            "client_dropout",
            "client_profiles",
            "selection",
        ),
    ),
    "local_only": Entry(
        "fedsim.algorithms.local_only:LocalOnly",
        ignores=(*_SERVER, *_UPDATES, _PRIVATE_LAYERS, "finetune"),
        is_personal=True,
    ),
}


_MAY_BE_ASYNCHRONOUS = Condition(
    "--algorithm=fedbuff|fedasync, or an asynchronous one of your own",
    lambda config: config.is_known_to_be_asynchronous or user_code.is_reference(config.algorithm),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AlgorithmConfig(AggregationConfig, OptimizerConfig, ClockConfig):
    """The options of the algorithm, and of a client's training in a round."""

    algorithm: str = option(
        "fedavg",
        "The federated algorithm, a baseline without federation, or your own.",
        choices=ALGORITHMS,
        or_code=True,
    )
    algorithm_arg: tuple[str, ...] = option(
        (),
        "NAME=VALUE, a keyword argument for your own --algorithm. Repeat it for each.",
        is_keywords=True,
        only=Condition(
            "an --algorithm of your own", lambda config: user_code.is_reference(config.algorithm)
        ),
    )
    client_epochs_per_round: int = option(
        1,
        "Passes that a client makes over its examples in a round.",
        at_least=1,
        only=Condition(
            "no --client_steps_per_round", lambda config: not config.client_steps_per_round
        ),
    )
    client_steps_per_round: int | None = option(
        None,
        "Steps that every client takes in a round, passing over its examples as often as needed.",
        at_least=1,
    )
    client_batch_size: int = option(
        20, "Examples in one client step; -1 is the client's whole data.", at_least=WHOLE_CLIENT
    )
    shuffle: bool = option(
        True, "Shuffle a client's examples before each pass; --noshuffle keeps the data's order."
    )
    proximal_strength: float = option(
        0.01,
        "FedProx's mu: how hard a client is pulled back to the global weights.",
        at_least=0,
        only=when("algorithm", "fedprox"),
    )
    private_layers: tuple[str, ...] = option(
        (),
        "Layers that each client keeps for itself, and never sends. By default none, but the last "
        "for fedper and fedrep, and those of batch norm for fedbn.",
    )
    personal_epochs: int = option(
        1,
        "Passes in a round over a client's examples for FedRep's private layers, or for Ditto's "
        "personal model.",
        at_least=1,
        only=when("algorithm", "fedrep", "ditto"),
    )
    ditto_strength: float = option(
        0.1,
        "Ditto's lambda: how hard a personal model is pulled towards the global one.",
        at_least=0,
        only=when("algorithm", "ditto"),
    )
    apfl_alpha: float = option(
        0.5,
        "APFL's first alpha: the share of a client's own weights in its personal model.",
        above=0,
        at_most=1,
        only=when("algorithm", "apfl"),
    )
    apfl_learns_alpha: bool = option(
        True, "Each client of APFL learns its alpha.", only=when("algorithm", "apfl")
    )
    pfedme_strength: float = option(
        15.0,
        "pFedMe's lambda: how hard a personal model and the client's copy of the global one pull "
        "at each other.",
        above=0,
        only=when("algorithm", "pfedme"),
    )
    pfedme_steps: int = option(
        5,
        "pFedMe's K: the steps of the personal model on each batch.",
        at_least=1,
        at_most=20,
        only=when("algorithm", "pfedme"),
    )
    pfedme_learning_rate: float = option(
        0.02, "The learning rate of those steps.", above=0, only=when("algorithm", "pfedme")
    )
    moon_strength: float = option(
        1.0,
        "MOON's mu: the weight of its contrastive loss.",
        at_least=0,
        only=when("algorithm", "moon"),
    )
    moon_temperature: float = option(
        0.5, "MOON's tau: the temperature of that loss.", above=0, only=when("algorithm", "moon")
    )
    feddyn_strength: float = option(
        0.01,
        "FedDyn's alpha: the weight of its regulariser.",
        above=0,
        only=when("algorithm", "feddyn"),
    )
    concurrency: int | None = option(
        None,
        "Clients that are at work at once in asynchronous rounds. By default --clients_per_round.",
        at_least=1,
        only=_MAY_BE_ASYNCHRONOUS,
    )
    buffer_size: int | None = option(
        None,
        "Updates that make one asynchronous round. By default 10, but at most --concurrency.",
        at_least=1,
        only=_MAY_BE_ASYNCHRONOUS,
    )
    max_staleness: int | None = option(
        None,
        "Stop a client, and count it as late, once the server has made more than this many "
        "updates since its download.",
        at_least=0,
        only=_MAY_BE_ASYNCHRONOUS,
    )
    staleness_weighting: str = option(
        "polynomial",
        "What an update of staleness s is multiplied by: (1 + s)^-exponent, "
        "1 / (1 + slope max(0, s - hinge)), or 1.",
        choices=("polynomial", "hinge", "constant"),
        only=when("algorithm", "fedbuff", "fedasync"),
    )
    staleness_exponent: float = option(
        0.5, "The exponent of that polynomial.", above=0, only=_weighting("polynomial")
    )
    staleness_hinge: int = option(
        4, "The largest staleness that counts in full.", at_least=0, only=_weighting("hinge")
    )
    staleness_slope: float = option(
        10.0, "How fast the weight falls after that.", above=0, only=_weighting("hinge")
    )
    fedasync_alpha: float = option(
        0.6,
        "FedAsync's alpha: the share of a fresh client's model in the server's next one.",
        above=0,
        at_most=1,
        only=when("algorithm", "fedasync"),
    )
    finetune_epochs: int | None = option(
        None,
        "Also evaluate each client's own copy of the model, after this many passes of SGD over "
        "its training examples, as personalized/*.",
        at_least=1,
    )
    finetune_learning_rate: float = option(
        0.01, "The learning rate of that fine-tuning.", above=0, only=when_given("finetune_epochs")
    )

    @property
    def _entry(self) -> Entry:
        return ALGORITHMS.get(self.algorithm) or Entry(self.algorithm)

    @property
    def is_known_to_be_personal(self) -> bool:
        """Whether clients have models of their own. Of a user's algorithm, that shows later."""
        return self._entry.is_personal or bool(self.private_layers)

    @property
    def is_known_to_be_asynchronous(self) -> bool:
        """Whether rounds overlap. Of a user's algorithm, that shows later."""
        return self._entry.is_asynchronous

    def updates_per_round(self, concurrency: int) -> int:
        """Returns the size of the buffer, in asynchronous rounds."""
        return self.setting("buffer_size") or min(_DEFAULT_BUFFER_SIZE, concurrency)

    @property
    def training(self) -> Training:
        """How long a client trains, unless its algorithm says otherwise."""
        steps = self.client_steps_per_round
        return Training(None, steps) if steps else Training(self.client_epochs_per_round)

    def setting(self, name: str) -> Any:
        """Returns the value that an option has under this algorithm."""
        if name in self._entry.fixes:
            return self._entry.fixes[name]
        if getattr(self, name) is None and name in self._entry.defaults:
            return self._entry.defaults[name]
        return super().setting(name)

    def refuse_ignored(self, given: Iterable[str]) -> None:
        for name in given:
            if name in self._entry.fixes or name.startswith(self._entry.ignores):
                raise InputError(
                    f"--{name} does not go with --algorithm={self.algorithm}. Remove it, or use "
                    "--algorithm=fedavg."
                )
            super().refuse_ignored([name])

    def effective(self) -> dict[str, Any]:
        names = (name for name in super().effective() if not name.startswith(self._entry.ignores))
        return {name: self.setting(name) for name in names}

    def check(self) -> None:
        super().check()
        if self.client_batch_size == 0:
            raise InputError("--client_batch_size must be at least 1, or -1 for the whole client.")
        has_plain_steps = (
            self.client_optimizer in ("sgd", "momentum")
            and not self.client_momentum_time_constant
            and not self.client_nesterov
        )
        if self.algorithm == "fednova" and not has_plain_steps:
            raise InputError(
                "--algorithm=fednova needs --client_optimizer=sgd, or momentum with a plain "
                "--client_momentum."
            )

    @property
    def batch_size(self) -> int | None:
        """The examples in one client step, or None for a client's whole data."""
        size = self.setting("client_batch_size")
        return None if size == WHOLE_CLIENT else size

    def for_finetuning(self) -> "AlgorithmConfig":
        """Returns the config under which a client fine-tunes before it is evaluated."""
        return AlgorithmConfig(
            seed=self.seed,
            client_epochs_per_round=self.finetune_epochs or 1,
            client_learning_rate=self.finetune_learning_rate,
            shuffle=self.shuffle,
        )
