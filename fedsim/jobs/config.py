"""The options that say where a command's work is done."""

import dataclasses

from fedsim.base.options import Config, option, when


@dataclasses.dataclass(frozen=True, kw_only=True)
class LaunchConfig(Config):
    """The options of every command that can hand its work to Kubernetes."""

    launcher: str = option(
        "local",
        "Do the work here, or as Jobs on the cluster that kubectl would use.",
        choices=("local", "kubernetes"),
    )
    job_template: str | None = option(
        None,
        "A Job in YAML with your image, namespace, volume and resources. "
        "See docs/how-to/kubernetes.md.",
        only=when("launcher", "kubernetes"),
    )
