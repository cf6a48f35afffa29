"""The tables of aggregators and attacks, and the options of compression, clipping and privacy."""

import dataclasses
from typing import Any

from fedsim.base.errors import InputError
from fedsim.base.options import Condition, Config, option, when_given

# These take the place of the mean, which is a part of the round and needs only a running sum.
AGGREGATORS = {
    "median": "fedsim.algorithms.aggregation.trimmed_mean:Median",
    "trimmed_mean": "fedsim.algorithms.aggregation.trimmed_mean:TrimmedMean",
    "krum": "fedsim.algorithms.aggregation.krum:Krum",
    "multi_krum": "fedsim.algorithms.aggregation.krum:MultiKrum",
    "geometric_median": "fedsim.algorithms.aggregation.geometric_median:GeometricMedian",
}

ATTACKS = {
    "sign_flip": "fedsim.algorithms.aggregation.flips:SignFlip",
    "label_flip": "fedsim.algorithms.aggregation.flips:LabelFlip",
    "backdoor": "fedsim.algorithms.aggregation.backdoor:Backdoor",
    "little_is_enough": "fedsim.algorithms.aggregation.little_is_enough:LittleIsEnough",
}

_PRIVATE = Condition("--noise_multiplier or --target_epsilon", lambda config: config.is_private)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AggregationConfig(Config):
    """The options of what happens to an update between its client and the server's optimizer."""

    aggregator: str = option(
        "mean",
        "How updates combine: their mean, or a rule that withstands attackers.",
        choices=("mean", *AGGREGATORS),
        or_code=True,
    )
    aggregator_arg: tuple[str, ...] = option(
        (),
        "NAME=VALUE, a keyword argument for the --aggregator. Repeat it for each.",
        is_keywords=True,
        only=Condition(
            "an --aggregator other than mean", lambda config: config.aggregator != "mean"
        ),
    )
    client_weighting: str | None = option(
        None,
        "What a client counts for in the mean. By default examples, but uniform for scaffold.",
        choices=("examples", "uniform"),
        only=Condition(
            "--aggregator=mean and no privacy",
            lambda config: config.aggregator == "mean" and not config.is_private,
        ),
    )
    robust_fraction: float = option(
        0.2,
        "The share of a cohort that is trimmed at each end, or that Krum takes for attackers.",
        at_least=0,
        below=0.5,
        only=Condition(
            "an --aggregator other than mean, median and geometric_median",
            lambda config: config.aggregator not in ("mean", "median", "geometric_median"),
        ),
    )
    update_clip: float | None = option(
        None, "Scale each client's update down to at most this norm.", above=0
    )
    update_clip_quantile: float | None = option(
        None,
        "Adapt the clip, from --update_clip, to this quantile of the updates' norms, such as 0.5.",
        above=0,
        below=1,
        only=when_given("update_clip"),
    )
    top_k_fraction: float | None = option(
        None, "Send only this share of an update's entries, the largest.", above=0, at_most=1
    )
    quantization_bits: int | None = option(
        None, "Round each entry at random, without bias, to this many bits.", at_least=2, at_most=16
    )
    error_feedback: bool = option(
        False,
        "Each client keeps what compression left out, and adds it to its next update.",
        only=Condition("--top_k_fraction or --quantization_bits", lambda config: config.compresses),
    )
    noise_multiplier: float | None = option(
        None,
        "User-level differential privacy: Gaussian noise of this many times --update_clip is "
        "added to the sum. Each client then joins a round independently.",
        above=0,
    )
    target_epsilon: float | None = option(
        None, "Choose the noise multiplier that spends this epsilon in --total_rounds.", above=0
    )
    privacy_delta: float = option(
        1e-5, "The delta at which epsilon is reported.", above=0, below=1, only=_PRIVATE
    )
    attacker_fraction: float | None = option(
        None,
        "The share of all clients that attack whenever they are drawn. With 0, the attack's "
        "success rate is still measured.",
        at_least=0,
        at_most=1,
    )
    attack: str = option(
        "sign_flip",
        "Attackers negate their update, train on the labels in reverse order (9 for 0), plant a "
        "backdoor, or hide a small shift in the spread of the honest updates.",
        choices=ATTACKS,
        or_code=True,
        only=when_given("attacker_fraction"),
    )
    attack_arg: tuple[str, ...] = option(
        (),
        "NAME=VALUE, a keyword argument for the --attack. Repeat it for each.",
        is_keywords=True,
        only=when_given("attacker_fraction"),
    )
    attack_scale: float = option(
        1.0,
        "Attackers multiply their update by this. With --clients_per_round as its value, one "
        "attacker replaces the model by its own.",
        above=0,
        only=when_given("attacker_fraction"),
    )

    @property
    def is_private(self) -> bool:
        return bool(self.noise_multiplier or self.target_epsilon)

    def setting(self, name: str) -> Any:
        value = super().setting(name)
        if name == "client_weighting" and value is None:
            return "examples"
        return value

    @property
    def compresses(self) -> bool:
        return bool(self.top_k_fraction or self.quantization_bits)

    @property
    def weighs_examples(self) -> bool:
        """Whether a client counts for its number of examples, and not for 1."""
        is_plain_mean = self.aggregator == "mean" and not self.is_private
        return is_plain_mean and self.setting("client_weighting") == "examples"

    def check(self) -> None:
        super().check()
        if self.noise_multiplier and self.target_epsilon:
            raise InputError("Give --noise_multiplier or --target_epsilon, not both.")
        if self.is_private and not self.update_clip:
            raise InputError("Privacy needs a bound on each update. Set --update_clip.")
        if self.is_private and self.aggregator != "mean":
            raise InputError("Privacy is accounted for a noisy sum. Use --aggregator=mean.")
        if self.error_feedback and self.quantization_bits == 2:
            raise InputError(
                "With 2 bits a rounding error can be as large as the largest entry, so under "
                "--error_feedback it would grow without bound. Use --quantization_bits=3 or more."
            )
        if self.is_private and self.error_feedback:
            raise InputError(
                "Privacy would not cover what clients keep between rounds. Remove --error_feedback."
            )
