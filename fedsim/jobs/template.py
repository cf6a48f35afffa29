"""From a template to the manifest of a Job. Fields are set as data, so users' text stays text."""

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
from fedsim.data.datasets import resolving
from fedsim.training.config import RunConfig, anchored

Manifest = dict[str, Any]

MAX_CHARACTERS = 1 << 16

_log = logging.getLogger(__name__)


class Template:
    def __init__(self, path: str | None, root: Path):
        file = Path(__file__).with_name("job.yaml") if path is None else Path(path).expanduser()
        self._job, self._warned = _parse(file), set[str]()
        try:
            mounts = _container(self._job).get("volumeMounts") or []
            self._mounts = [Path(m.setdefault("mountPath", str(root.absolute()))) for m in mounts]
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
        if not self._is_shared(root.absolute()):
            raise InputError(
                f"--job_template: no volume is mounted at or above {root.absolute()}, so results "
                "would be lost. Add a volumeMount, or change --root_output_dir."
            )

    def job(self, arguments: list[str], subject: str = "") -> Manifest:
        """The same work has the same name, so a command that was killed finds its Jobs again."""
        job = copy.deepcopy(self._job)
        # Kubernetes would replace $(NAME) by a variable, and it turns $$ into $.
        escaped = [argument.replace("$", "$$") for argument in arguments]
        _container(job).update(command=["fedsim"], args=escaped)
        job["metadata"].pop("name", None)
        digest = hashlib.sha256(json.dumps([job, subject]).encode()).hexdigest()
        job["metadata"]["name"] = f"fedsim-{arguments[0]}-{digest[:16]}"
        return job

    def warn_of_unseen(self, config: RunConfig) -> None:
        """Only a warning, since the image may hold the data."""
        data = [anchored("data", path) for path in (config.data, config.test_data) if path]
        if resolving.dataset_named(config.data):  # Each Job downloads it.
            data.remove(config.data)
        code = [anchored(name, getattr(config, name)) for name in ("model", "algorithm")]
        needed = {*data, *anchored("client_ids", config.client_ids)}
        needed |= {
            reference.rpartition(":")[0] for reference in code if ".py:" in (reference or "")
        }
        for path in sorted(needed - self._warned):
            if not self._is_shared(Path(path)):
                _log.warning("%s is on no volume of the Jobs, so their image must hold it.", path)
        self._warned |= needed

    def _is_shared(self, path: Path) -> bool:
        return any(path.is_relative_to(mount) for mount in self._mounts)


def to_yaml(manifests: Iterable[Manifest]) -> str:
    return yaml.safe_dump_all(manifests, sort_keys=False, explicit_start=True, width=1000)


def _container(job: Manifest) -> dict[str, Any]:
    return job["spec"]["template"]["spec"]["containers"][0]


def _ask_for_tempfail(job: Manifest) -> None:
    """Else a transient fault has the exit status of bad input, on which a Job may give up."""
    container = _container(job)
    variables = container.get("env") or []
    if all(variable.get("name") != TEMPFAIL_VARIABLE for variable in variables):
        container["env"] = [*variables, {"name": TEMPFAIL_VARIABLE, "value": "1"}]


def _ignore_disruptions(job: Manifest) -> None:
    """Puts the rule first, unless the template has one of its own for disruptions."""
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
    text = files.read_text("job_template", path, MAX_CHARACTERS)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > 32:  # Aliases can multiply its size.
                raise yaml.YAMLError("it has an alias (*name), or more than 32 levels")
        documents = [document for document in yaml.safe_load_all(text) if document is not None]
        if len(documents) != 1:
            raise yaml.YAMLError(f"it has {len(documents)} documents")
        return json.loads(json.dumps(documents[0], default=str))  # A date is text to Kubernetes.
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(
            f"--job_template: {path} cannot be used: {' '.join(str(error).split())}. Give one Job "
            "in plain YAML."
        ) from error
