"""A client of Tasktier, and a concurrent.futures.Executor that runs on it."""

from ._client import Client
from ._errors import Conflict, Error, Expired, Forbidden, Invalid, NotFound, Overloaded, Problem, TaskFailed, Unavailable
from ._executor import Executor
from ._replies import Event, JobStatus, ScheduleStatus, ServiceStatus, Status, Table
from ._requests import Job, Schedule, Service, Spec, Stage

__all__ = [
    "Client",
    "Conflict",
    "Error",
    "Event",
    "Executor",
    "Expired",
    "Forbidden",
    "Invalid",
    "Job",
    "JobStatus",
    "NotFound",
    "Overloaded",
    "Problem",
    "Schedule",
    "ScheduleStatus",
    "Service",
    "ServiceStatus",
    "Spec",
    "Stage",
    "Status",
    "Table",
    "TaskFailed",
    "Unavailable",
]
