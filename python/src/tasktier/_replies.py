"""What a daemon answers. A field that it leaves out has its default, and `raw` has all that it sent."""

import functools
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self, TypeAlias

from ._requests import Job, Spec

State: TypeAlias = Literal["PENDING", "RUNNING", "SUCCESS", "FAIL"]
FINAL = ("SUCCESS", "FAIL")

_hints: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


@dataclass(frozen=True, kw_only=True)
class Reply:
    raw: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, raw: dict[str, Any]) -> Self:
        hints = _hints(cls)
        return cls(raw=raw, **{name: _convert(hints[name], v) for name, v in raw.items() if name in hints and v is not None})


def _convert(hint: Any, value: Any) -> Any:
    if isinstance(hint, types.UnionType):
        hint = typing.get_args(hint)[0]
    if typing.get_origin(hint) is list:
        return [_convert(typing.get_args(hint)[0], item) for item in value]
    if hint is datetime:
        return datetime.fromisoformat(value)
    return hint.of(value) if isinstance(hint, type) and issubclass(hint, Reply) else value


@dataclass(frozen=True, kw_only=True)
class Outputs(Reply):
    digest: str
    bytes: int
    files: int


@dataclass(frozen=True, kw_only=True)
class Run(Reply):
    state: State
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    signal: int = 0
    result: Any = None
    outputs: Outputs | None = None
    node: str = ""
    path: str = ""
    addresses: dict[str, str] = field(default_factory=dict)
    started_at: datetime | None = None
    finished_at: datetime | None = None
    cpu_time_ms: int = 0
    peak_rss_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class Attempt(Run):
    number: int


@dataclass(frozen=True, kw_only=True)
class Status(Run):
    id: str
    version: int = 0
    owner: str = ""
    team: str = ""
    job: str = ""
    stage: str = ""
    service: str = ""
    route: str = ""
    priority: int = 0
    submitted_at: datetime | None = None
    spec: Spec | None = None
    attempts: list[Attempt] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Counts(Reply):
    pending: int
    running: int
    success: int
    fail: int
    skipped: int = 0


@dataclass(frozen=True, kw_only=True)
class Failure(Reply):
    task: str
    index: int
    reason: str
    message: str = ""
    exit_code: int | None = None


@dataclass(frozen=True, kw_only=True)
class StageStatus(Reply):
    name: str
    state: State
    reason: str = ""
    message: str = ""
    counts: Counts
    failures: list[Failure] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class JobStatus(Reply):
    id: str
    state: State
    reason: str = ""
    message: str = ""
    open: bool = False
    owner: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    schedule: str = ""
    counts: Counts
    stages: list[StageStatus]
    submitted_at: datetime | None = None
    finished_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Instance(Reply):
    task: str
    index: int
    state: State
    healthy: bool
    message: str = ""
    node: str = ""
    addresses: dict[str, str] = field(default_factory=dict)
    restarts: int = 0


@dataclass(frozen=True, kw_only=True)
class ServiceStatus(Reply):
    name: str
    state: str
    message: str = ""
    replicas: int
    revision: int
    owner: str = ""
    instances: list[Instance]


@dataclass(frozen=True, kw_only=True)
class ScheduleRun(Reply):
    scheduled_at: datetime
    job: str = ""
    state: State | None = None
    reason: str = ""
    skipped: bool = False
    message: str = ""
    manual: bool = False


@dataclass(frozen=True, kw_only=True)
class ScheduleStatus(Reply):
    name: str
    cron: str
    timezone: str
    overlap: str
    catch_up: str
    paused: bool
    owner: str = ""
    job: Job | None = None
    task: Spec | None = None
    next: datetime | None = None
    upcoming: list[datetime] = field(default_factory=list)
    runs: list[ScheduleRun]


@dataclass(frozen=True, kw_only=True)
class Table(Reply):
    columns: list[str]
    rows: list[list[Any]]
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Event(Reply):
    kind: str
    id: str
    state: str
    reason: str = ""
    version: int = 0
    cursor: str
