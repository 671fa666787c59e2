"""The client of the REST API."""

import hashlib
import io
import json
import os
import secrets
import shutil
import tarfile
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from typing import IO, Any, Self, TypeVar, Unpack, cast

from . import _send, _target
from ._errors import Error, NotFound
from ._http import FAULTS, Query, Transport, Tries, route
from ._replies import FINAL, Event, JobStatus, ScheduleStatus, ServiceStatus, Status, Table
from ._requests import Fields, Input, Job, Schedule, Service, Spec, Stage, Update
from ._send import StrPath

Waited = TypeVar("Waited", Status, JobStatus)

_LONGEST_HOLD = 30.0


class Options(Fields, total=False):
    """The fields of a Spec, and shorter ways to write some. `timeout` may be seconds, and `setup` a line for sh."""

    cpu: float
    memory: int | str
    gpu: int
    timeout: float | str
    setup: str | list[str]
    send: StrPath | Sequence[StrPath]


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(8)}"


class Client:
    """Calls one coordinator or tier master. Any thread may use it.

    What is left out is found as tierctl finds it. Every call is repeated for `patience` seconds while the daemon is down
    or has no leader. What is submitted gets its id before it is first sent, so a lost reply never makes a second task.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        token: str | None = None,
        *,
        token_file: str | None = None,
        ca_file: str | None = None,
        patience: float = 30,
    ) -> None:
        urls, token = _target.find(url, token, token_file)
        self._http = Transport(urls, token, ca_file or os.environ.get("TASKTIER_CA_FILE") or None, patience)

    def close(self) -> None:
        self._http.pool.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def spec(self, command: Sequence[str], **options: Unpack[Options]) -> Spec:
        """Returns a task's spec, for a batch, stage, service or schedule. It stores what `send` names."""
        if isinstance(command, str):
            raise TypeError('command: must be a list, such as ["echo", "hi"]; for a line of shell, ["sh", "-c", LINE]')
        spec: dict[str, Any] = {"command": list(command)} | {name: v for name, v in options.items() if v is not None}
        for name in spec.keys() & {"cpu", "memory", "gpu"}:
            spec["resources"] = spec.get("resources", {}) | {name: spec.pop(name)}
        if isinstance(spec.get("timeout"), int | float):
            spec["timeout"] = f"{spec['timeout']:.3f}s"
        if isinstance(spec.get("setup"), str):
            spec["setup"] = ["sh", "-c", spec["setup"]]
        if paths := spec.pop("send", None):
            with tempfile.TemporaryFile() as tar:
                _send.pack([paths] if isinstance(paths, str | os.PathLike) else paths, tar)
                spec["files"] = [{"digest": self.put_file(tar), "path": ".", "unpack": True}, *spec.get("files", [])]
        return cast(Spec, spec)

    def submit(self, command: Sequence[str], **options: Unpack[Options]) -> Status:
        """Returns once the task is stored."""
        return Status.of(self._http.call("POST", route("tasks"), body={"id": new_id("t")} | self.spec(command, **options)))

    def run(self, command: Sequence[str], **options: Unpack[Options]) -> Status:
        """Returns once the task has ended. A task that failed is not an error. Ctrl-C cancels it."""
        status = self.submit(command, **options)
        try:
            return self.wait(status.id)
        except KeyboardInterrupt:
            self.cancel(status.id)
            raise

    def submit_batch(self, specs: Sequence[Spec]) -> list[Status]:
        """Submits tasks, all or none."""
        reply = self._http.call("POST", route("batch"), body={"tasks": [{"id": new_id("t")} | spec for spec in specs]})
        return [Status.of(status) for status in reply["tasks"]]

    def task(self, id: str) -> Status:
        return Status.of(self._http.call("GET", route("tasks/{}", id)))

    def wait(self, id: str, timeout: float | None = None) -> Status:
        """Returns a task's status once it is final, or raises TimeoutError."""
        return self._wait(Status.of, route("tasks/{}", id), timeout)

    def _wait(self, read: Callable[[Any], Waited], path: str, timeout: float | None) -> Waited:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            status = read(self._http.call("GET", path, hold=min(max(deadline - time.monotonic(), 0), _LONGEST_HOLD)))
            if status.state in FINAL:
                return status
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{status.id} is still {status.state}")

    def cancel(self, id: str) -> Status:
        return Status.of(self._http.call("DELETE", route("tasks/{}", id)))

    def update(self, id: str, **changes: Unpack[Update]) -> Status:
        """Holds or releases a task that has not started, or changes its priority."""
        return Status.of(self._http.call("PATCH", route("tasks/{}", id), body=changes))

    def _pages(self, name: str, query: Query) -> Iterator[Any]:
        page = {"next": ""}
        while "next" in page:
            page = self._http.call("GET", route(name), {**query, "cursor": page["next"]})
            yield from page[name]

    def tasks(
        self, *, state: str = "", owner: str = "", job: str = "", label: str = "", since: datetime | None = None
    ) -> Iterator[Status]:
        """Yields tasks, oldest first. `label` is "KEY=VALUE"."""
        start = since.astimezone().isoformat() if since else ""
        return map(Status.of, self._pages("tasks", {"state": state, "owner": owner, "job": job, "label": label, "since": start}))

    def logs(self, id: str, *, stderr: bool = False, attempt: int = 0) -> bytes:
        """Returns what a task has written so far."""
        into = io.BytesIO()
        self._download(route("tasks/{}/logs", id), {"stream": "stderr" if stderr else "stdout", "attempt": attempt}, into)
        return into.getvalue()

    def submit_job(self, job: Job) -> JobStatus:
        return JobStatus.of(self._http.call("POST", route("jobs"), body={"id": new_id("j")} | job))

    def job(self, id: str) -> JobStatus:
        return JobStatus.of(self._http.call("GET", route("jobs/{}", id)))

    def wait_job(self, id: str, timeout: float | None = None) -> JobStatus:
        return self._wait(JobStatus.of, route("jobs/{}", id), timeout)

    def jobs(self, *, state: str = "", owner: str = "", label: str = "") -> Iterator[JobStatus]:
        return map(JobStatus.of, self._pages("jobs", {"state": state, "owner": owner, "label": label}))

    def cancel_job(self, id: str) -> JobStatus:
        return JobStatus.of(self._http.call("DELETE", route("jobs/{}", id)))

    def update_job(self, id: str, **changes: Unpack[Update]) -> JobStatus:
        return JobStatus.of(self._http.call("PATCH", route("jobs/{}", id), body=changes))

    def retry_job(self, id: str, new: str = "") -> JobStatus:
        """Makes a job, named `new` if that is given, of what did not succeed."""
        return JobStatus.of(self._http.call("POST", route("jobs/{}/retry", id), body={"id": new or new_id("j")}))

    def put_stage(self, job: str, stage: Stage) -> JobStatus:
        return JobStatus.of(self._http.call("PUT", route("jobs/{}/stages/{}", job, stage["name"]), body=stage))

    def delete_stage(self, job: str, stage: str) -> None:
        self._http.remove(route("jobs/{}/stages/{}", job, stage))

    def finish_stage(self, job: str, stage: str) -> JobStatus:
        return JobStatus.of(self._http.call("POST", route("jobs/{}/stages/{}/finish", job, stage)))

    def add_inputs(self, job: str, stage: str, inputs: Sequence[Input], *, sealed: bool = False) -> JobStatus:
        body = {"inputs": list(inputs), "sealed": sealed}
        return JobStatus.of(self._http.call("POST", route("jobs/{}/stages/{}/inputs", job, stage), body=body))

    def close_job(self, id: str) -> JobStatus:
        return JobStatus.of(self._http.call("POST", route("jobs/{}/close", id)))

    def put_service(self, service: Service) -> ServiceStatus:
        return ServiceStatus.of(self._http.call("PUT", route("services/{}", service["name"]), body=service))

    def service(self, name: str) -> ServiceStatus:
        return ServiceStatus.of(self._http.call("GET", route("services/{}", name)))

    def services(self) -> Iterator[ServiceStatus]:
        return map(ServiceStatus.of, self._pages("services", {}))

    def delete_service(self, name: str) -> None:
        self._http.remove(route("services/{}", name))

    def put_schedule(self, schedule: Schedule) -> ScheduleStatus:
        return ScheduleStatus.of(self._http.call("PUT", route("schedules/{}", schedule["name"]), body=schedule))

    def schedule(self, name: str) -> ScheduleStatus:
        return ScheduleStatus.of(self._http.call("GET", route("schedules/{}", name)))

    def schedules(self, *, owner: str = "") -> Iterator[ScheduleStatus]:
        return map(ScheduleStatus.of, self._pages("schedules", {"owner": owner}))

    def run_schedule(self, name: str) -> JobStatus:
        return JobStatus.of(self._http.call("POST", route("schedules/{}/run", name), body={"key": new_id("k")}))

    def pause_schedule(self, name: str) -> ScheduleStatus:
        return ScheduleStatus.of(self._http.call("POST", route("schedules/{}/pause", name)))

    def resume_schedule(self, name: str) -> ScheduleStatus:
        return ScheduleStatus.of(self._http.call("POST", route("schedules/{}/resume", name)))

    def delete_schedule(self, name: str) -> None:
        self._http.remove(route("schedules/{}", name))

    def put_file(self, content: bytes | IO[bytes]) -> str:
        """Stores bytes, or the whole of a file that can seek, for the user's team. Returns the digest."""
        file = io.BytesIO(content) if isinstance(content, bytes) else content
        digest = _digest(file)
        large = file.tell() > 1 << 20

        def attempt(tries: Tries) -> None:
            file.seek(0)
            with self._http.open(tries.url, "PUT", route("files/{}", digest), body=file) as reply:
                reply.read()

        if not (large and self.has_file(digest)):
            self._http.persist(attempt)
        return digest

    def has_file(self, digest: str) -> bool:
        try:
            self._http.call("HEAD", route("files/{}", digest))
        except NotFound:
            return False
        return True

    def file(self, digest: str) -> bytes:
        into = io.BytesIO()
        self._download(route("files/{}", digest), {}, into)
        if _digest(into) != digest:
            raise Error(f"the file {digest} arrived with another digest")
        return into.getvalue()

    def fetch(self, id: str, to: StrPath) -> None:
        """Unpacks a finished task's outputs in a folder. None may lead outside it."""
        with tempfile.TemporaryFile() as file:
            self._download(route("tasks/{}/outputs", id), {}, file)
            file.seek(0)
            with tarfile.open(fileobj=file) as tar:
                tar.extractall(to, filter="data")

    def _download(self, path: str, query: Query, into: IO[bytes]) -> None:
        def attempt(tries: Tries) -> None:
            into.seek(0)
            into.truncate()
            with self._http.open(tries.url, "GET", path, query) as reply:
                shutil.copyfileobj(reply, into)

        self._http.persist(attempt)

    def sql(self, query: str) -> Table:
        return Table.of(self._http.call("POST", route("sql"), body={"query": query}))

    def event_cursor(self) -> str:
        """Returns the cursor of this moment. To miss nothing, take it, submit or list, and then read `events` from it."""
        with closing(self._follow({})) as stream:
            return cast(str, next(stream))

    def events(self, cursor: str = "", *, job: str = "", owner: str = "") -> Iterator[Event]:
        """Yields events for ever, from the cursor or else from this call. It resumes by itself, or raises Expired."""
        stream = self._follow({"cursor": cursor or self.event_cursor(), "job": job, "owner": owner})
        return (event for event in stream if isinstance(event, Event))

    def _follow(self, query: dict[str, str]) -> Generator[Event | str, None, None]:
        """Yields each event, and each cursor that comes alone: the first thing, and then every few seconds."""
        tries = Tries(self._http)
        while True:
            try:
                with self._http.open(tries.url, "GET", route("events"), query) as reply:
                    rest = b""
                    for piece in reply.stream():
                        *blocks, rest = (rest + piece).split(b"\n\n")
                        for block in blocks:
                            fields = dict(line.split(": ", 1) for line in block.decode().split("\n"))
                            cursor = query["cursor"] = fields["id"]
                            tries.progressed()
                            yield Event.of(json.loads(fields["data"]) | {"cursor": cursor}) if "data" in fields else cursor
                raise ConnectionError("the stream of events ended")
            except FAULTS as error:
                tries.failed(error)


def _digest(file: IO[bytes]) -> str:
    file.seek(0)
    total = hashlib.sha256()
    while piece := file.read(1 << 20):
        total.update(piece)
    return "sha256:" + total.hexdigest()
