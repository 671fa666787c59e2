"""The files that carry an Executor's calls to the nodes, and the reading of what comes back."""

import base64
import functools
import importlib.resources
import importlib.util
import io
import itertools
import json
import marshal
import pickle
import struct
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ._client import Client
from ._errors import Error, TaskFailed
from ._worker import FOLDER

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# Each task gets a copy of its stage's file of chunks, so a large map is spread over stages of about this size.
_STAGE_BYTES = 4 << 20


class RemoteTraceback(Exception):
    """The cause of an exception that was raised on a node."""


@functools.cache
def runtime() -> bytes:
    """Returns a zip that Python can run. Its modules are compiled too, since a zip has no cache."""
    sources = {"__main__.py": importlib.resources.files("tasktier").joinpath("_worker.py").read_bytes()}
    for file in importlib.resources.files("cloudpickle").iterdir():
        if file.name.endswith(".py"):
            sources[f"cloudpickle/{file.name}"] = file.read_bytes()
    # PEP 552's header for a file that is never checked against its source.
    header = importlib.util.MAGIC_NUMBER + struct.pack("<I8x", 1)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, source in sorted(sources.items()):
            archive.writestr(zipfile.ZipInfo(name), source)
            if name != "__main__.py":
                archive.writestr(zipfile.ZipInfo(name + "c"), header + marshal.dumps(compile(source, name, "exec")))
    return content.getvalue()


def stage_files(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yields, for each stage, how many chunks it has and their file."""
    held: list[bytes] = []
    size = 0
    for chunk in chunks:
        if held and size + len(chunk) > _STAGE_BYTES:
            yield _stage_file(held)
            held, size = [], 0
        held.append(chunk)
        size += len(chunk)
    if held:
        yield _stage_file(held)


def _stage_file(chunks: list[bytes]) -> tuple[int, bytes]:
    offsets = itertools.accumulate(map(len, chunks[:-1]), initial=8 * len(chunks))
    return len(chunks), b"".join([struct.pack(f"<{len(chunks)}Q", *offsets), *chunks])


def outcome(client: Client, task: str, reason: str | None, message: str | None, result: str | None) -> list[Any] | BaseException:
    """Returns the values of a task's calls, or the exception that stands for them."""
    report = json.loads(result or "{}")
    if "python" in report:
        why = f"its node has Python {report['python']}, and this is Python {VERSION}; pickled functions need the same version"
        return TaskFailed(task, "start_failed", why + ", so give the Executor a python, setup or image that has it")
    if reason not in (None, "", "exit_code") or not report:
        return TaskFailed(task, reason or "exit_code", message or "it ended before the function returned")
    if "output" in report:
        with tempfile.TemporaryDirectory() as folder:
            client.fetch(task, folder)
            content = Path(folder, FOLDER, "outcome").read_bytes()
    else:
        content = base64.b64decode(report["pickle"])
    pickled, trace = pickle.loads(content)
    if not trace:
        values: list[Any] = pickle.loads(pickled)
        return values
    try:
        error: BaseException = pickle.loads(pickled)
    except Exception:
        error = Error(f"the task {task} raised what cannot be pickled: {trace.splitlines()[-1]}")
    error.__cause__ = RemoteTraceback(f"in the task {task}:\n{trace}")
    return error
