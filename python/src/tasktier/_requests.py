"""What is submitted, as the API's JSON has it. A duration is text, such as "90s"."""

from typing import Literal, NotRequired, Required, TypedDict


class Notify(TypedDict):
    url: str
    token: NotRequired[str]


class Placement(TypedDict, total=False):
    node: str
    key: str
    require: dict[str, str]
    group: str
    apart: str
    max_per: int
    strategy: Literal["spread", "pack"]


class Lock(TypedDict, total=False):
    name: Required[str]
    interval: str
    shared: bool


class File(TypedDict, total=False):
    digest: Required[str]
    path: Required[str]
    unpack: bool
    after_setup: bool


class Fields(TypedDict, total=False):
    """The fields of a Spec that `Client.submit` and `Executor` take as they are."""

    id: str
    env: dict[str, str]
    dir: str
    image: str
    labels: dict[str, str]
    resources: dict[str, float | str]
    kill_grace: str
    route: str
    priority: int
    preemptible: bool
    preempt: bool
    retries: int
    rerun: bool
    fenced: bool
    ports: list[str]
    notify: Notify
    placement: Placement
    locks: list[Lock]
    lock_group: str
    after: list[str]
    files: list[File]
    outputs: list[str]


class Spec(Fields, total=False):
    command: Required[list[str]]
    setup: list[str]
    timeout: str


class Partition(TypedDict, total=False):
    inputs: list[str]
    node: str
    key: str
    env: dict[str, str]
    args: list[str]
    labels: dict[str, str]


class Input(TypedDict, total=False):
    name: Required[str]
    bytes: int | str
    key: str


class Gang(TypedDict, total=False):
    within: str
    mpi: bool


class Stage(TypedDict, total=False):
    name: Required[str]
    task: Required[Spec]
    after: list[str]
    after_each: list[str]
    when: Literal["success", "failure", "always"]
    count: int
    partitions: list[Partition]
    inputs: list[Input]
    target_bytes: int | str
    max_inputs: int
    min_inputs: int
    sealed: bool
    max_parallel: int
    on_failure: Literal["continue", "stop"]
    eager: bool
    speculate: bool
    upstream: bool
    receive: bool
    gang: Gang


class Job(TypedDict, total=False):
    id: str
    open: bool
    close_after: str
    stages: list[Stage]
    after: list[str]
    labels: dict[str, str]
    notify: Notify


class Update(TypedDict, total=False):
    held: bool
    priority: int
    max_parallel: int


class Health(TypedDict, total=False):
    port: Required[str]
    path: str
    grace: str
    interval: str


class Service(TypedDict, total=False):
    name: Required[str]
    task: Required[Spec]
    replicas: int
    health: Health


class Schedule(TypedDict, total=False):
    name: Required[str]
    cron: Required[str]
    timezone: str
    overlap: Literal["skip", "queue", "replace", "allow"]
    catch_up: str
    paused: bool
    job: Job
    task: Spec
