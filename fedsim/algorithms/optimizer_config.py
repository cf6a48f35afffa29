"""The options of an optimizer and its schedules, which client and server each have."""

import dataclasses
import itertools
import math
from typing import Any, Literal

from fedsim.base.errors import InputError
from fedsim.base.options import Condition, Config, option, when

OPTIMIZERS = ("sgd", "momentum", "adam", "adagrad", "yogi")
DECAYS = ("exp_decay", "inv_lin_decay", "inv_sqrt_decay")

# For options that were not given. Those of an optimizer override the general ones.
_DEFAULTS = {"learning_rate": 1.0, "beta_2": 0.999, "epsilon": 1e-7, "initial_accumulator": 0.0}
_DEFAULTS_OF = {
    "adagrad": {"initial_accumulator": 0.1},
    "yogi": {"epsilon": 1e-3, "initial_accumulator": 1e-6},
}

Side = Literal["client", "server"]
Pieces = list[
    tuple[int, float]
]  # Each is a start, in rounds or samples, and the value from then on.


def _declare(side: Side) -> dict[str, Any]:
    """Returns the fields of one side's options, by their names without the side."""
    optimizer = f"{side}_optimizer"
    schedule = f"{side}_lr_schedule"
    tau = f"{side}_momentum_time_constant"
    adaptive = when(optimizer, "adam", "yogi")
    decaying = when(schedule, *DECAYS)
    cosine = when(schedule, "cosine")
    fixed_momentum = Condition(
        f"--{optimizer}=momentum and no --{tau}",
        lambda config: config.setting(optimizer) == "momentum" and not getattr(config, tau),
    )
    pieces = Condition(
        f"--{schedule}=piecewise or a piecewise --{tau}",
        lambda config: getattr(config, schedule) == "piecewise" or len(getattr(config, tau)) > 1,
    )
    role = "a client's steps; it starts afresh each round"
    rate_help = f"The {side} optimizer's learning rate, before any schedule."
    if side == "server":
        role = "the server, which takes the mean update as its gradient"
        rate_help += " By default 1, but 0.01 for fedadam, fedadagrad and fedyogi."
    return {
        "optimizer": option("sgd", f"The optimizer of {role}.", choices=OPTIMIZERS),
        "learning_rate": option(0.1 if side == "client" else None, rate_help, at_least=0),
        "momentum": option(
            0.9, "The share of velocity kept each step.", at_least=0, below=1, only=fixed_momentum
        ),
        "nesterov": option(False, "Use Nesterov's momentum.", only=when(optimizer, "momentum")),
        "momentum_time_constant": option(
            (),
            "Momentum as a time constant tau in samples: a step on n samples keeps exp(-n/tau). "
            "1000,50:4000 is 1000, and 4000 after 50 rounds or samples.",
            only=when(optimizer, "momentum"),
        ),
        "beta_1": option(0.9, "Decay of the first moment.", at_least=0, below=1, only=adaptive),
        "beta_2": option(
            None,
            "Decay of the second moment; by default 0.999, but 0.99 for fedadam and fedyogi.",
            at_least=0,
            below=1,
            only=adaptive,
        ),
        "bias_correction": option(
            True, "Correct the moments for starting at zero, as Adam does.", only=adaptive
        ),
        "epsilon": option(
            None,
            "Added to the step's denominator; by default 1e-7, but 1e-3 for yogi, fedadam and "
            "fedadagrad.",
            above=0,
            only=when(optimizer, "adam", "adagrad", "yogi"),
        ),
        "initial_accumulator": option(
            None,
            "Where the second moment starts; by default 0 for adam, 0.1 for adagrad, and 1e-6 for "
            "yogi, fedadam and fedadagrad.",
            at_least=0,
            only=when(optimizer, "adam", "adagrad", "yogi"),
        ),
        "gradient_clip": option(
            None, f"Scale the {side}'s gradient down to at most this global norm.", above=0
        ),
        "weight_decay": option(
            None,
            "Pulls the weights towards 0. sgd and momentum add this times the weights to the "
            "gradient; others shrink the weights by this times the learning rate, as in AdamW.",
            at_least=0,
        ),
        "lr_schedule": option(
            "constant",
            "How the learning rate changes after warm-up. With t the rounds since then over the "
            "decay steps, the decays multiply it by rate^t, 1/(1+rate*t) or 1/sqrt(1+rate*t).",
            choices=("constant", *DECAYS, "cosine", "piecewise"),
        ),
        "lr_warmup_steps": option(0, "Rounds over which the rate rises linearly.", at_least=0),
        "lr_decay_steps": option(100, "Rounds in one unit of decay.", at_least=1, only=decaying),
        "lr_decay_rate": option(0.1, "The rate in the decay's formula.", above=0, only=decaying),
        "lr_staircase": option(False, "Round t down, so as to decay in steps.", only=decaying),
        "lr_cosine_rounds": option(
            None,
            "The rounds, warm-up included, after which the cosine has fallen to its floor; by "
            "default --total_rounds.",
            at_least=1,
            only=cosine,
        ),
        "lr_floor": option(
            0.0, "The share of the rate that the cosine ends at.", at_least=0, below=1, only=cosine
        ),
        "lr_pieces": option(
            (),
            "Later learning rates: 100:0.05,200:0.01 is 0.05 after 100 rounds or samples, and "
            "0.01 after 200.",
            only=when(schedule, "piecewise"),
        ),
        "schedule_unit": option(
            "rounds",
            "What pieces count: rounds done, or samples that all clients have trained on.",
            choices=("rounds", "samples"),
            only=pieces,
        ),
    }


_CLIENT = _declare("client")
_SERVER = _declare("server")


@dataclasses.dataclass(frozen=True)
class OptimizerOptions:
    """The options of the client's or the server's optimizer, with every default filled in."""

    side: Side
    optimizer: str
    learning_rate: float
    momentum: float
    nesterov: bool
    momentum_time_constant: tuple[str, ...]
    beta_1: float
    beta_2: float
    bias_correction: bool
    epsilon: float
    initial_accumulator: float
    gradient_clip: float | None
    weight_decay: float | None
    lr_schedule: str
    lr_warmup_steps: int
    lr_decay_steps: int
    lr_decay_rate: float
    lr_staircase: bool
    lr_cosine_rounds: int | None
    lr_floor: float
    lr_pieces: tuple[str, ...]
    schedule_unit: str

    def learning_rates(self) -> Pieces:
        """Returns the learning rate from the start, and each later one."""
        items = [f"0:{self.learning_rate}", *self.lr_pieces]
        return _parse_pieces(items, f"--{self.side}_lr_pieces", "100:0.05,200:0.01")

    def time_constants(self) -> Pieces:
        """Returns the momentum's time constant from the start and each later one, if it has any."""
        if not self.momentum_time_constant:
            return []
        first, *later = self.momentum_time_constant
        flag = f"--{self.side}_momentum_time_constant"
        return _parse_pieces([f"0:{first}", *later], flag, "1000,50:4000")


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Config):
    """The same options twice: for the clients' optimizer, and for the server's."""

    client_optimizer: str = _CLIENT["optimizer"]
    client_learning_rate: float = _CLIENT["learning_rate"]
    client_momentum: float = _CLIENT["momentum"]
    client_nesterov: bool = _CLIENT["nesterov"]
    client_momentum_time_constant: tuple[str, ...] = _CLIENT["momentum_time_constant"]
    client_beta_1: float = _CLIENT["beta_1"]
    client_beta_2: float | None = _CLIENT["beta_2"]
    client_bias_correction: bool = _CLIENT["bias_correction"]
    client_epsilon: float | None = _CLIENT["epsilon"]
    client_initial_accumulator: float | None = _CLIENT["initial_accumulator"]
    client_gradient_clip: float | None = _CLIENT["gradient_clip"]
    client_weight_decay: float | None = _CLIENT["weight_decay"]
    client_lr_schedule: str = _CLIENT["lr_schedule"]
    client_lr_warmup_steps: int = _CLIENT["lr_warmup_steps"]
    client_lr_decay_steps: int = _CLIENT["lr_decay_steps"]
    client_lr_decay_rate: float = _CLIENT["lr_decay_rate"]
    client_lr_staircase: bool = _CLIENT["lr_staircase"]
    client_lr_cosine_rounds: int | None = _CLIENT["lr_cosine_rounds"]
    client_lr_floor: float = _CLIENT["lr_floor"]
    client_lr_pieces: tuple[str, ...] = _CLIENT["lr_pieces"]
    client_schedule_unit: str = _CLIENT["schedule_unit"]

    server_optimizer: str = _SERVER["optimizer"]
    server_learning_rate: float | None = _SERVER["learning_rate"]
    server_momentum: float = _SERVER["momentum"]
    server_nesterov: bool = _SERVER["nesterov"]
    server_momentum_time_constant: tuple[str, ...] = _SERVER["momentum_time_constant"]
    server_beta_1: float = _SERVER["beta_1"]
    server_beta_2: float | None = _SERVER["beta_2"]
    server_bias_correction: bool = _SERVER["bias_correction"]
    server_epsilon: float | None = _SERVER["epsilon"]
    server_initial_accumulator: float | None = _SERVER["initial_accumulator"]
    server_gradient_clip: float | None = _SERVER["gradient_clip"]
    server_weight_decay: float | None = _SERVER["weight_decay"]
    server_lr_schedule: str = _SERVER["lr_schedule"]
    server_lr_warmup_steps: int = _SERVER["lr_warmup_steps"]
    server_lr_decay_steps: int = _SERVER["lr_decay_steps"]
    server_lr_decay_rate: float = _SERVER["lr_decay_rate"]
    server_lr_staircase: bool = _SERVER["lr_staircase"]
    server_lr_cosine_rounds: int | None = _SERVER["lr_cosine_rounds"]
    server_lr_floor: float = _SERVER["lr_floor"]
    server_lr_pieces: tuple[str, ...] = _SERVER["lr_pieces"]
    server_schedule_unit: str = _SERVER["schedule_unit"]

    def optimizer_options(self, side: Side) -> OptimizerOptions:
        """Returns one side's options, without the side in their names."""
        return OptimizerOptions(side, **{name: self.setting(f"{side}_{name}") for name in _CLIENT})

    def setting(self, name: str) -> Any:
        value = super().setting(name)
        side, _, rest = name.partition("_")
        if value is None and side in ("client", "server") and rest in _DEFAULTS:
            optimizer = self.setting(f"{side}_optimizer")
            return _DEFAULTS_OF.get(optimizer, {}).get(rest, _DEFAULTS[rest])
        return value

    def check(self) -> None:
        super().check()
        for options in (self.optimizer_options("client"), self.optimizer_options("server")):
            if options.lr_schedule == "piecewise" and not options.lr_pieces:
                raise InputError(
                    f"--{options.side}_lr_schedule=piecewise needs --{options.side}_lr_pieces, "
                    "such as 100:0.05,200:0.01."
                )
            # Parsing refuses pieces that are written wrongly.
            options.learning_rates()
            options.time_constants()


def _parse_pieces(items: list[str], flag: str, example: str) -> Pieces:
    refusal = InputError(
        f"{flag} must look like {example}: each change is start:value, with whole starts that "
        "are above 0 and rise, and values of at least 0."
    )
    try:
        written = [item.split(":") for item in items]
        pieces = [(float(start), float(value)) for start, value in written]
    except ValueError:
        raise refusal from None
    starts = [start for start, _ in pieces]
    if not all(a < b < 2**62 and b.is_integer() for a, b in itertools.pairwise(starts)):
        raise refusal
    if not all(0 <= value < math.inf for _, value in pieces):
        raise refusal
    return [(int(start), value) for start, value in pieces]
