"""Makes a Job's manifest from a template.

Fields are set in the parsed YAML and not by substitution, so a user's text stays text.
"""

import copy
import hashlib
import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from fedsim.base import files
from fedsim.base.errors import TEMPFAIL_VARIABLE, InputError
from fedsim.base.options import options_of
from fedsim.clock.config import TABLE_OPTIONS
from fedsim.data.datasets import resolving
from fedsim.hub import names
from fedsim.training.config import RunConfig, anchored

Manifest = dict[str, Any]  # A Job, as parsed YAML.

MAX_CHARACTERS = 1 << 16
_MAX_DEPTH = 32
_DEFAULT_TEMPLATE = Path(__file__).with_name("job.yaml")

_log = logging.getLogger(__name__)


class Template:
    """A checked Job that lacks only its name and its command.

    `path` is --job_template, or None for fedsim's own. `root` is --root_output_dir, which must be
    on one of the Job's volumes.
    """

    def __init__(self, path: str | None, root: Path):
        file = _DEFAULT_TEMPLATE if path is None else Path(path).expanduser()
        root = root.absolute()
        self._job = _parse(file)
        self._checked_paths: set[str] = set()
        try:
            self._mount_paths = _complete_mounts(self._job, root)
            self._job["metadata"] = dict(self._job.get("metadata") or {})
            _ask_for_tempfail(self._job)
            _ignore_disruptions(self._job)
            is_job = self._job["kind"] == "Job"
        except (AttributeError, LookupError, TypeError, ValueError):
            is_job = False
        if not is_job:
            raise InputError(
                f"--job_template: {file} is not a Job, with kind: Job and a list of containers "
                "under spec.template.spec. Start from the template in docs/how-to/kubernetes.md."
            )
        if not self._is_on_volume(root):
            raise InputError(
                f"--job_template: no volume is mounted at or above {root}, so results "
                "would be lost. Add a volumeMount, or change --root_output_dir."
            )

    def job(self, arguments: list[str], subject: str = "") -> Manifest:
        """Returns the Job that runs `fedsim` with these arguments.

        Its name is a digest of its content and of `subject`, which tells apart work that has the
        same arguments. So a command that was killed finds its Jobs again.
        """
        job = copy.deepcopy(self._job)
        # Kubernetes would replace $(NAME) by a variable, and it turns $$ into $.
        escaped = [argument.replace("$", "$$") for argument in arguments]
        _container(job).update(command=["fedsim"], args=escaped)
        job["metadata"].pop("name", None)
        digest = hashlib.sha256(json.dumps([job, subject]).encode()).hexdigest()
        subcommand = arguments[0]
        job["metadata"]["name"] = f"fedsim-{subcommand}-{digest[:16]}"
        return job

    def warn_of_unseen(self, config: RunConfig) -> None:
        """Warns once of each file that a run reads and that is on no volume of the Jobs.

        That is no error, since the image may hold the file.
        """
        paths = _paths_read_by(config)
        for path in sorted(paths - self._checked_paths):
            if not self._is_on_volume(Path(path)):
                _log.warning("%s is on no volume of the Jobs, so their image must hold it.", path)
        self._checked_paths |= paths

    def _is_on_volume(self, path: Path) -> bool:
        return any(path.is_relative_to(mount_path) for mount_path in self._mount_paths)


def to_yaml(manifests: Iterable[Manifest]) -> str:
    """Returns the Jobs as one text, which `kubectl apply` accepts."""
    return yaml.safe_dump_all(manifests, sort_keys=False, explicit_start=True, width=1000)


def _paths_read_by(config: RunConfig) -> set[str]:
    """Returns the absolute paths of a run's data, its base model's folder and its user's code."""
    data = [anchored("data", path) for path in (config.data, config.test_data) if path]
    if resolving.dataset_named(config.data):  # Each Job downloads it.
        data.remove(config.data)
    paths = set(data)
    if config.pretrained and not names.is_on_hub(config.pretrained):
        paths.add(anchored("model", config.pretrained))
    paths.update(anchored("client_ids", config.client_ids))
    paths.update(anchored(name, config.table(name)) for name in TABLE_OPTIONS if config.table(name))
    for name, declared in options_of(RunConfig).items():
        for reference in declared.references(getattr(config, name)):
            path, _, _ = anchored(name, reference).rpartition(":")
            paths.add(path)
    return paths


def _container(job: Manifest) -> dict[str, Any]:
    """Returns the first container, which is the one that runs fedsim."""
    return job["spec"]["template"]["spec"]["containers"][0]


def _complete_mounts(job: Manifest, root: Path) -> list[Path]:
    """Mounts at `root` each volume that has no mountPath, and returns where all are mounted."""
    mounts = _container(job).get("volumeMounts") or []
    for mount in mounts:
        mount.setdefault("mountPath", str(root))
    return [Path(mount["mountPath"]) for mount in mounts]


def _ask_for_tempfail(job: Manifest) -> None:
    """Gives a transient fault an exit status apart from bad input's, on which a Job may give up."""
    container = _container(job)
    variables = container.get("env") or []
    if all(variable.get("name") != TEMPFAIL_VARIABLE for variable in variables):
        container["env"] = [*variables, {"name": TEMPFAIL_VARIABLE, "value": "1"}]


def _ignore_disruptions(job: Manifest) -> None:
    """Keeps an evicted pod from using up a retry, unless the template has its own rule for that."""
    spec = job["spec"]
    if spec["template"]["spec"].get("restartPolicy") != "Never":
        return  # Kubernetes allows no podFailurePolicy then.
    policy = spec.get("podFailurePolicy") or {}
    rules = policy.get("rules") or []
    conditions = [condition for rule in rules for condition in rule.get("onPodConditions") or []]
    if all(condition.get("type") != "DisruptionTarget" for condition in conditions):
        ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
        spec["podFailurePolicy"] = policy | {"rules": [ignore, *rules]}


def _parse(path: Path) -> Any:
    """Returns the one YAML document in a file, with only the types that JSON has."""
    text = files.read_text("job_template", path, MAX_CHARACTERS)
    try:
        _check_structure(text)
        documents = [document for document in yaml.safe_load_all(text) if document is not None]
        if len(documents) != 1:
            raise yaml.YAMLError(f"it has {len(documents)} documents")
        return json.loads(json.dumps(documents[0], default=str))  # A date is text to Kubernetes.
    except (yaml.YAMLError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"--job_template: {path} cannot be used: {cause}. Give one Job in plain YAML."
        ) from error


def _check_structure(text: str) -> None:
    """Refuses deep nesting, and aliases, which can multiply a document's size."""
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if isinstance(event, yaml.AliasEvent) or depth > _MAX_DEPTH:
            raise yaml.YAMLError(f"it has an alias (*name), or more than {_MAX_DEPTH} levels")
