"""Submits Jobs through the official client, and waits for them."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any

from fedsim.base.errors import FedsimError, InputError
from fedsim.jobs.template import Manifest

# From a manifest, and a function that says whether its result is on the shared volume.
Submit = Callable[[Manifest, Callable[[], bool]], futures.Future[None]]

_SECONDS_BETWEEN_LOOKS = 1
_LOOKS_FOR_A_FILE = 65  # NFS may hide a new file for a minute.
_LOOKS_WITHOUT_AN_ANSWER = 60


class JobError(FedsimError):
    exit_status = 1


class _Refused(InputError):
    status = 0  # Of HTTP, or 0 if there was no answer.

    @property
    def may_pass(self) -> bool:
        return self.status in (0, 408, 429) or self.status >= 500


@contextlib.contextmanager
def connected(example: Manifest, slots: int) -> Iterator[Submit]:
    """Has the server check `example` first. On the way out, it deletes the unfinished Jobs."""
    cluster = _Cluster(example["metadata"].get("namespace"))
    with _unless(409):
        cluster.call("create", body=example, dry_run="All", field_validation="Strict")
    print(f"Submitting Jobs to the namespace {cluster.namespace}.", flush=True)
    with futures.ThreadPoolExecutor(slots) as threads:
        try:
            yield lambda manifest, has_result: threads.submit(cluster.run, manifest, has_result)
        finally:
            cluster.leaving.set()


@contextlib.contextmanager
def _unless(status: int) -> Iterator[None]:
    try:
        yield
    except _Refused as error:
        if error.status != status:
            raise


class _Cluster:
    def __init__(self, namespace: str | None):
        try:
            from kubernetes import client, config
        except ImportError:
            raise InputError(
                "--launcher=kubernetes needs the client. In fedsim's folder: "
                "pip install '.[kubernetes]'"
            ) from None
        settings = client.Configuration()
        settings.retries = 0
        try:
            config.load_kube_config(client_configuration=settings)
            context = config.list_kube_config_contexts()[1]["context"]
        except Exception as error:  # It reads files and runs plug-ins, which fail in any manner.
            raise InputError(
                f"Cannot load a kubeconfig: {' '.join(str(error).split())} Set KUBECONFIG, as for "
                "kubectl."
            ) from error
        # The typed API would judge a manifest by its own version of the schema, not the server's.
        self._api, self._host = client.CustomObjectsApi(client.ApiClient(settings)), settings.host
        self.namespace = namespace or context.get("namespace") or "default"
        self.leaving = threading.Event()

    def call(self, verb: str, **arguments: Any) -> Any:
        import urllib3
        from kubernetes.client.exceptions import ApiException

        method = getattr(self._api, f"{verb}_namespaced_custom_object")
        try:
            return method("batch", "v1", self.namespace, "jobs", _request_timeout=20, **arguments)
        except ApiException as error:
            message = error.reason
            with contextlib.suppress(LookupError, TypeError, ValueError):
                message = json.loads(error.body or "")["message"]
            refused = _Refused(
                f"{self._host} would not {verb} a Job: {message}. Check --job_template and your "
                "kubeconfig."
            )
            refused.status = error.status or 0
            raise refused from error
        except urllib3.exceptions.HTTPError as error:
            raise _Refused(
                f"{self._host} does not answer: {error}. Check your kubeconfig."
            ) from error

    def run(self, manifest: Manifest, has_result: Callable[[], bool]) -> None:
        name = manifest["metadata"]["name"]
        with _unless(404):
            # An earlier try that is still going is taken over.
            if self._retried(lambda: self._ending(name)):
                self._retried(lambda: self._delete(name))
        with _unless(409):
            self._retried(lambda: self.call("create", body=manifest))
        complete = unanswered = 0
        while not has_result():
            if self.leaving.wait(_SECONDS_BETWEEN_LOOKS):
                self._delete(name)
                return
            try:
                ending, unanswered = self._ending(name), 0
            except _Refused as error:
                ending, unanswered = None, unanswered + 1
                if error.status == 404 or unanswered > _LOOKS_WITHOUT_AN_ANSWER:
                    raise JobError(
                        f"The Job {name} is lost. Give the command again. ({error})"
                    ) from error
            complete += bool(ending)
            has_failed = ending and ending["type"] == "Failed"
            if (has_failed or complete > _LOOKS_FOR_A_FILE) and not has_result():
                cause = ending.get("message") if has_failed else "is the volume shared?"
                raise JobError(
                    f"The Job {name} left no result ({cause}). See: kubectl logs "
                    f"--namespace={self.namespace} job/{name}"
                )

    def _retried(self, request: Callable[[], Any]) -> Any:
        """A grid goes on submitting for hours, and must outlast a busy or restarting server."""
        for _ in range(_LOOKS_WITHOUT_AN_ANSWER):
            try:
                return request()
            except _Refused as error:
                if not error.may_pass or self.leaving.wait(_SECONDS_BETWEEN_LOOKS):
                    raise
        return request()

    def _ending(self, name: str) -> Any:
        conditions = self.call("get", name=name).get("status", {}).get("conditions") or []
        ended = (c for c in conditions if c["type"] in ("Complete", "Failed"))
        return next((condition for condition in ended if condition["status"] == "True"), None)

    def _delete(self, name: str) -> None:
        with _unless(404):
            self.call("delete", name=name, propagation_policy="Background")
