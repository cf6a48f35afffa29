"""The options that say how a run uses the machine. All but one may change on resuming."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from fedsim.base.errors import InputError
from fedsim.base.options import Condition, Config, option, options_of, when

MAX_WORKERS = 1024
_MAX_PORT = 65535
_ADDRESS = re.compile(r"\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{1,5})")

_LANES_ARE_ALLOWED = Condition(
    "--runtime=local and --execution=auto|lanes",
    lambda config: config.runtime == "local" and config.execution != "streams",
)
_STREAMS_ARE_ALLOWED = Condition(
    "--runtime=local|ray, and not on lanes",
    lambda config: config.runtime != "tff" and not config.flag_for_lanes,
)


def _own_runtime_option(default: object, help: str, **rules: Any) -> Any:
    """Declares an option that fedsim's own runtimes take, and stock TFF does not."""
    return option(default, help, only=when("runtime", "local", "ray"), defines_run=False, **rules)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MachineConfig(Config):
    """Where and how clients train: the runtime, its devices and their memory."""

    runtime: str = option(
        "local",
        "What executes the TFF process: fedsim's runtime, in this process or on a Ray cluster, or, "
        "as a slower check, stock TFF, whose worker listens on all network interfaces.",
        choices=("local", "ray", "tff"),
        defines_run=False,
    )
    ray_address: str | None = option(
        None,
        "HOST:PORT of the head of a running Ray cluster, of which this machine is a node.",
        only=when("runtime", "ray"),
        defines_run=False,
    )
    execution: str = option(
        "auto",
        "How clients train at once: as streams, each on a thread, or as the lanes of one compiled "
        "program. auto takes lanes on a GPU and streams on a CPU.",
        choices=("auto", "streams", "lanes"),
        only=when("runtime", "local"),
        defines_run=False,
    )
    lanes: int | None = option(
        None,
        "The most clients in one program on each device; by default as many as fill it. It implies "
        "--execution=lanes, and changes results only by rounding.",
        at_least=1,
        at_most=65536,
        only=_LANES_ARE_ALLOWED,
        defines_run=False,
    )
    precision: str = option(
        "float32",
        "Of the operands of matrix products; weights and sums are always float32. tf32 and "
        "bfloat16 imply --execution=lanes.",
        choices=("float32", "tf32", "bfloat16"),
    )
    workers: int | None = option(
        None,
        "Clients that train at once on a machine; by default one a core. It never changes the "
        "results.",
        only=_STREAMS_ARE_ALLOWED,
        defines_run=False,
        at_least=1,
        at_most=MAX_WORKERS,
    )
    device: str = _own_runtime_option(
        "auto",
        "Where to train. auto takes every visible GPU, or the CPU if there is none.",
        choices=("auto", "cpu", "gpu"),
    )
    memory_limit_mb: int | None = _own_runtime_option(
        None, "The most memory that a run may take on each device, in MiB.", at_least=1
    )
    min_window: int = _own_runtime_option(
        1,
        "The fewest examples in memory at once; a client that does not fit then is skipped.",
        at_least=1,
    )
    window_mode: str = _own_runtime_option(
        "accumulate",
        "What running out of memory does. accumulate adds gradients over smaller windows up to "
        "the same batch; step takes a step on each window, which changes the experiment.",
        choices=("accumulate", "step"),
    )

    @property
    def flag_for_lanes(self) -> str | None:
        """The flag that asks for lanes by name, if there is one."""
        if self.execution == "lanes":
            return "--execution=lanes"
        if self.precision != "float32":
            return f"--precision={self.precision}"
        return f"--lanes={self.lanes}" if self.lanes else None

    def check(self) -> None:
        super().check()
        if self.precision != "float32" and not _LANES_ARE_ALLOWED.holds(self):
            raise InputError(
                f"--precision={self.precision} needs {_LANES_ARE_ALLOWED.text}. Remove it, or set "
                "those."
            )
        if self.ray_address is not None:
            parse_ray_address(self.ray_address)
        elif self.runtime == "ray":
            raise InputError(
                "--runtime=ray needs --ray_address, the HOST:PORT that `ray start --head` printed."
            )


def parse_ray_address(address: str) -> tuple[str, int]:
    """Returns the host and the port of HOST:PORT."""
    match = _ADDRESS.fullmatch(address)
    if not match or int(match["port"]) > _MAX_PORT:
        raise InputError(
            f'--ray_address must be the HOST:PORT that `ray start --head` printed, not "{address}".'
        )
    return match["host"], int(match["port"])


def has_local_streams(options: Mapping[str, Any]) -> bool:
    """Returns whether a run with these options may train on threads of its own process."""
    given = {name: options[name] for name in options_of(MachineConfig) if name in options}
    config = MachineConfig(**given)
    return config.runtime == "local" and not config.flag_for_lanes
