"""A concurrent.futures.Executor whose calls are tasks."""

import concurrent.futures
import contextlib
import functools
import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ParamSpec, TypeVar, Unpack

import cloudpickle

from . import _calls
from ._client import Client, Options, new_id
from ._errors import Expired, Invalid, TaskFailed
from ._replies import FINAL, Event
from ._requests import File, Spec, Stage
from ._worker import FOLDER

P = ParamSpec("P")
T = TypeVar("T")

# A job's results are read once a fortieth of them are ready, or one has waited for a quarter of the job's age.
# So a map of any size and length takes some tens of requests.
_READS, _DELAY = 40, 0.25
# One query reads this many tasks, of this many stages at most: SQL bounds how deep a condition may be.
_ROWS, _STAGES = 5000, 200


class _Future(concurrent.futures.Future[Any]):
    """One task's. It never counts as running, because it can be cancelled until it is done."""

    def __init__(self, end: Callable[[], object]) -> None:
        super().__init__()
        self._end, self._cancelling = end, threading.Lock()

    def cancel(self) -> bool:
        if self.abandon():
            self._end()
        return self.cancelled()

    def abandon(self) -> bool:
        """Cancels the future alone, and reports whether this call did."""
        if self.done() or not self._cancelling.acquire(blocking=False) or not super().cancel():
            return False
        self.set_running_or_notify_cancel()
        return True

    def settle(self, outcome: Any, failed: bool) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # It has just been cancelled.
            (self.set_exception if failed else self.set_result)(outcome)


class _Job:
    """The tasks of one submit or map."""

    def __init__(self, client: Client, counts: list[int], single: bool) -> None:
        self.id, self.single, self.began = new_id("py"), single, time.monotonic()
        end = functools.partial(client.cancel_job, self.id)
        # What is yet to be read, by stage and index, in order. Ready has those that are known to have ended, since a time.
        self.unread = {(stage, index): _Future(end) for stage, count in enumerate(counts) for index in range(count)}
        self.futures, self.ready_since = list(self.unread.values()), 0.0
        self.ready: set[tuple[int, int]] = set()
        # Those that were looked for after a gap in the events, and may not have ended.
        self.unsure: set[tuple[int, int]] = set()

    def due(self) -> float:
        """Returns when to read the results that are ready."""
        if self.unsure or len(self.ready) >= min(len(self.futures) / _READS, len(self.unread)):
            return 0
        return self.ready_since + max((self.ready_since - self.began) * _DELAY, 0.2)


class Executor(concurrent.futures.Executor):
    """Runs functions as tasks, each with the options that `Client.submit` takes, such as cpu, send, setup and image.

    Nodes need only `python`, of the same minor version as this one. With a setup, $TASK_SETUP/venv/bin is first in PATH.
    `max_workers` caps how many tasks of one map run at once.
    """

    def __init__(
        self, client: Client | None = None, *, max_workers: int = 0, python: str = "python3", **options: Unpack[Options]
    ) -> None:
        self._client, self._max_workers, self._options = client or Client(), max_workers, options
        path = 'PATH="$TASK_SETUP/venv/bin:$PATH"; ' if options.get("setup") else ""
        self._command = ["sh", "-c", f'{path}exec "$0" "$TASK_DIR/{FOLDER}/runtime.zip" {_calls.VERSION}', python]
        self._spec = self._store_spec()
        self._changed = threading.Condition()
        self._jobs: dict[str, _Job] = {}
        self._ready: dict[str, _Job] = {}
        self._following = self._closed = False
        self._starting = threading.Lock()
        threading.Thread(target=self._collect, daemon=True).start()

    def _store_spec(self) -> Spec:
        spec = self._client.spec(self._command, **self._options)
        spec["files"] = [*spec.get("files", []), self._store("runtime.zip", _calls.runtime())]
        spec["outputs"] = [*spec.get("outputs", []), f"{FOLDER}/outcome"]
        return spec

    def _store(self, name: str, content: bytes) -> File:
        return {"digest": self._client.put_file(content), "path": f"{FOLDER}/{name}", "after_setup": True}

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> concurrent.futures.Future[T]:
        return self._start(functools.partial(fn, **kwargs), [[args]], single=True).futures[0]

    def map(  # type: ignore[override,unused-ignore]  # It has no buffersize: all is submitted at once.
        self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: float | None = None, chunksize: int = 1
    ) -> Iterator[T]:
        """Runs one job, with a task for each chunk. If the results are not read to their end, the rest is cancelled."""
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        deadline = None if timeout is None else time.monotonic() + timeout
        calls = zip(*iterables, strict=False)
        job = self._start(fn, iter(lambda: list(itertools.islice(calls, chunksize)), []), single=False)

        def results() -> Iterator[T]:
            try:
                for future in job.futures:
                    yield from future.result(None if deadline is None else deadline - time.monotonic())
            finally:
                self._cancel(job)

        return results()

    def _cancel(self, job: _Job) -> None:
        if sum(future.abandon() for future in job.futures):
            self._client.cancel_job(job.id)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._changed:
            self._closed, jobs = True, list(self._jobs.values())
            self._changed.notify_all()
        for job in jobs if cancel_futures else []:
            self._cancel(job)
        if wait:
            concurrent.futures.wait([future for job in jobs for future in job.futures])

    def __exit__(self, *_: object) -> None:
        """Waits for what was submitted, unless Ctrl-C came or comes: that cancels it."""
        try:
            self.shutdown(cancel_futures=isinstance(sys.exception(), KeyboardInterrupt))
        except KeyboardInterrupt:
            self.shutdown(cancel_futures=True)
            raise

    def _start(self, fn: Callable[..., Any], chunks: Iterable[list[Any]], single: bool) -> _Job:
        if self._closed:
            raise RuntimeError("cannot schedule new futures after shutdown")
        function = self._store("function", cloudpickle.dumps(fn))
        parts = [(n, self._store("chunks", file)) for n, file in _calls.stage_files(map(cloudpickle.dumps, chunks))]
        job = _Job(self._client, [count for count, _ in parts], single)
        if not parts:
            return job
        with self._starting:
            cursor = "" if self._following else self._client.event_cursor()
            with self._changed:
                self._jobs[job.id] = job
            try:
                owner = self._submit(job, function, parts)
            except BaseException:
                with self._changed:
                    self._jobs.pop(job.id, None)
                raise
            if cursor:
                self._following = True
                threading.Thread(target=self._follow, args=(cursor, owner), daemon=True).start()
        return job

    def _submit(self, job: _Job, function: File, parts: list[tuple[int, File]]) -> str:
        """Returns the job's owner."""

        def send() -> str:
            stages: list[Stage] = []
            for n, (count, chunks) in enumerate(parts):
                spec = self._spec.copy()
                spec["files"] = [*spec["files"], function, chunks]
                stages.append({"name": f"s{n}", "task": spec, "count": count, "max_parallel": self._max_workers})
                if n > 0 and self._max_workers:
                    # The cap is a stage's, so they must take turns.
                    stages[n].update({"after": [f"s{n - 1}"], "when": "always"})
            return self._client.submit_job({"id": job.id, "stages": stages}).owner

        try:
            return send()
        except Invalid as error:
            if ".files" not in error.field:
                raise
        # The store forgets files that no task has named for a while.
        self._spec = self._store_spec()
        return send()

    def _over(self) -> bool:
        return self._closed and not self._jobs

    def _follow(self, cursor: str, owner: str) -> None:
        """Notes each task that ends, on a thread of its own."""
        try:
            while not self._over():
                try:
                    if not cursor:
                        cursor = self._client.event_cursor()
                        self._look_at_all()
                    for event in self._client._follow({"cursor": cursor, "owner": owner}):
                        if isinstance(event, Event) and event.kind == "task" and event.state in FINAL:
                            self._note_end(event.id)
                        if self._over():
                            return
                except Expired:
                    cursor = ""
        except Exception as error:
            with self._starting, self._changed:
                jobs, self._following = list(self._jobs.values()), False
                self._jobs.clear()
                self._changed.notify_all()
            for job in jobs:
                for future in job.futures:
                    future.settle(error, failed=True)

    def _look_at_all(self) -> None:
        with self._starting, self._changed:
            for job in self._jobs.values():
                job.unsure, self._ready[job.id] = set(job.unread), job
            self._changed.notify_all()

    def _note_end(self, task: str) -> None:
        id, _, rest = task.partition(".s")
        with self._changed:
            if job := self._jobs.get(id):
                stage, index = map(int, rest.split("."))
                if not job.ready:
                    job.ready_since = time.monotonic()
                if (stage, index) in job.unread:
                    job.ready.add((stage, index))
                    self._ready[id] = job
                    self._changed.notify_all()

    def _collect(self) -> None:
        """Reads the results that are due, on a thread of its own, which is also where callbacks run."""
        while True:
            with self._changed:
                if self._over():
                    return
                job = min(self._ready.values(), key=_Job.due, default=None)
                if job is None or job.due() > time.monotonic():
                    self._changed.wait(None if job is None else job.due() - time.monotonic())
                    continue
                keys, job.ready, job.unsure = job.ready | job.unsure, set(), set()
                futures = {key: job.unread[key] for key in sorted(keys) if key in job.unread}
                del self._ready[job.id]
            self._read(job, {key: future for key, future in futures.items() if not future.done()})
            with self._changed:
                for key, future in futures.items():
                    if future.done():
                        del job.unread[key]
                if not job.unread:
                    self._jobs.pop(job.id, None)

    def _read(self, job: _Job, futures: dict[tuple[int, int], _Future]) -> None:
        for _, group in itertools.groupby(enumerate(futures), key=lambda at: (at[0] // _ROWS, at[1][0] // _STAGES)):
            page = [key for _, key in group]
            ids = {f"{job.id}.s{stage}.{index}": (stage, index) for stage, index in page}
            try:
                rows = self._rows(job, page)
            except Exception as error:
                for key in page:
                    futures[key].settle(error, failed=True)
                continue
            for id, key in ids.items():
                if id not in rows:
                    futures[key].settle(TaskFailed(id, "lost", "it has left the history; raise history.max"), failed=True)
                elif rows[id][0] in FINAL:
                    self._settle(futures[key], job.single, id, rows[id])

    def _rows(self, job: _Job, keys: list[tuple[int, int]]) -> dict[str, list[Any]]:
        """Returns the state, reason, message and result of these tasks, by id."""
        wanted = " OR ".join(
            f"(stage = 's{stage}' AND task_index IN ({','.join(str(index) for _, index in group)}))"
            for stage, group in itertools.groupby(keys, key=lambda key: key[0])
        )
        query = f"SELECT task_id, state, reason, message, result FROM tasks WHERE job_id = '{job.id}' AND ({wanted})"
        return {row[0]: row[1:] for row in self._client.sql(query).rows}

    def _settle(self, future: _Future, single: bool, task: str, row: list[Any]) -> None:
        try:
            outcome = _calls.outcome(self._client, task, *row[1:])
        except Exception as error:
            outcome = error
        if isinstance(outcome, BaseException):
            future.settle(outcome, failed=True)
        else:
            future.settle(outcome[0] if single else outcome, failed=False)
