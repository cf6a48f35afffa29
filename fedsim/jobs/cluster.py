"""Submits Jobs through the official Kubernetes client, and waits for them."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from fedsim.base.errors import FedsimError, InputError
from fedsim.jobs.template import Manifest

Result = TypeVar("Result")

# Starts a Job, given its manifest and a function that says whether its result is on the volume.
Submit = Callable[[Manifest, Callable[[], bool]], futures.Future[None]]

_POLL_SECONDS = 1
_MAX_POLLS_FOR_RESULT = 65  # After the Job has ended. NFS may hide a new file for a minute.
_MAX_FAILED_REQUESTS = 60  # In a row.
_REQUEST_TIMEOUT_SECONDS = 20
_NO_ANSWER = 0  # Stands in for an HTTP status.


class JobError(FedsimError):
    """A Job disappeared, or ended without leaving its result."""

    exit_status = 1


class _RequestError(InputError):
    """The API server refused a request, or did not answer it."""

    status = _NO_ANSWER

    @property
    def is_worth_retrying(self) -> bool:
        if self.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return True
        return self.status in (_NO_ANSWER, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class _Ending(NamedTuple):
    """How a Job ended, according to its status."""

    has_failed: bool
    message: str | None


@contextlib.contextmanager
def connected(example: Manifest, slots: int) -> Iterator[Submit]:
    """Yields a function that submits Jobs, of which at most `slots` run at once.

    The server first checks `example`, so that a bad template fails before any work starts.
    Leaving the block deletes the Jobs that have not finished.
    """
    cluster = _Cluster(example["metadata"].get("namespace"))
    with _ignoring(HTTPStatus.CONFLICT):
        cluster.request("create", body=example, dry_run="All", field_validation="Strict")
    print(f"Submitting Jobs to the namespace {cluster.namespace}.", flush=True)
    with futures.ThreadPoolExecutor(slots) as threads:
        try:
            yield lambda manifest, has_result: threads.submit(cluster.run, manifest, has_result)
        finally:
            cluster.stopping.set()


@contextlib.contextmanager
def _ignoring(status: HTTPStatus) -> Iterator[None]:
    """Suppresses a request's failure with this status."""
    try:
        yield
    except _RequestError as error:
        if error.status != status:
            raise


class _Cluster:
    """The Jobs of one namespace, on the cluster that kubectl would use."""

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
            _, current = config.list_kube_config_contexts()
            context = current["context"]
        except Exception as error:  # It reads files and runs plug-ins, which fail in any manner.
            cause = " ".join(str(error).split())
            raise InputError(
                f"Cannot load a kubeconfig: {cause} Set KUBECONFIG, as for kubectl."
            ) from error
        # The typed API would judge a manifest by its own version of the schema, not the server's.
        self._api = client.CustomObjectsApi(client.ApiClient(settings))
        self._host = settings.host
        self.namespace = namespace or context.get("namespace") or "default"
        self.stopping = threading.Event()

    def request(self, verb: str, **arguments: object) -> dict[str, Any]:
        """Asks the server to create, get or delete a Job, and returns its answer."""
        import urllib3
        from kubernetes.client.exceptions import ApiException

        method = getattr(self._api, f"{verb}_namespaced_custom_object")
        resource = ("batch", "v1", self.namespace, "jobs")
        try:
            return method(*resource, _request_timeout=_REQUEST_TIMEOUT_SECONDS, **arguments)
        except ApiException as error:
            message = error.reason
            with contextlib.suppress(LookupError, TypeError, ValueError):
                message = json.loads(error.body or "")["message"]
            refusal = _RequestError(
                f"{self._host} would not {verb} a Job: {message}. Check --job_template and your "
                "kubeconfig."
            )
            refusal.status = error.status or _NO_ANSWER
            raise refusal from error
        except urllib3.exceptions.HTTPError as error:
            raise _RequestError(
                f"{self._host} does not answer: {error}. Check your kubeconfig."
            ) from error

    def run(self, manifest: Manifest, has_result: Callable[[], bool]) -> None:
        """Submits a Job, and returns when its result is there or the command is stopping."""
        name = manifest["metadata"]["name"]
        # An earlier Job of this name is replaced if it has ended, and taken over if it has not.
        with _ignoring(HTTPStatus.NOT_FOUND):
            if self._with_retries(lambda: self._ending(name)):
                self._with_retries(lambda: self._delete(name))
        with _ignoring(HTTPStatus.CONFLICT):
            self._with_retries(lambda: self.request("create", body=manifest))
        self._wait(name, has_result)

    def _wait(self, name: str, has_result: Callable[[], bool]) -> None:
        polls_since_end = 0
        failed_requests = 0
        while not has_result():
            if self.stopping.wait(_POLL_SECONDS):
                self._delete(name)
                return
            ending = None
            try:
                ending = self._ending(name)
                failed_requests = 0
            except _RequestError as error:
                failed_requests += 1
                if error.status == HTTPStatus.NOT_FOUND or failed_requests > _MAX_FAILED_REQUESTS:
                    raise JobError(
                        f"The Job {name} is lost. Give the command again. ({error})"
                    ) from error
            if ending is None:
                continue
            polls_since_end += 1
            is_hopeless = ending.has_failed or polls_since_end > _MAX_POLLS_FOR_RESULT
            if is_hopeless and not has_result():
                cause = ending.message if ending.has_failed else "is the volume shared?"
                raise JobError(
                    f"The Job {name} left no result ({cause}). See: kubectl logs "
                    f"--namespace={self.namespace} job/{name}"
                )

    def _with_retries(self, request: Callable[[], Result]) -> Result:
        """Outlasts a busy or restarting server, since a grid goes on submitting for hours."""
        for _ in range(_MAX_FAILED_REQUESTS):
            try:
                return request()
            except _RequestError as error:
                if not error.is_worth_retrying or self.stopping.wait(_POLL_SECONDS):
                    raise
        return request()

    def _ending(self, name: str) -> _Ending | None:
        """Returns how the Job ended, or None if it is still going."""
        status = self.request("get", name=name).get("status", {})
        for condition in status.get("conditions") or []:
            if condition["type"] in ("Complete", "Failed") and condition["status"] == "True":
                return _Ending(condition["type"] == "Failed", condition.get("message"))
        return None

    def _delete(self, name: str) -> None:
        with _ignoring(HTTPStatus.NOT_FOUND):
            self.request("delete", name=name, propagation_policy="Background")
