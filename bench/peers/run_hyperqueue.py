"""Prints the seconds that HyperQueue takes for one job of /bin/true. Arguments: TASKS SLOTS.

Each task's output goes to two files, as it does by default. The server keeps no journal.
"""

import sys
import time
from pathlib import Path

from hyperqueue import Job, LocalCluster
from hyperqueue.client import Client
from hyperqueue.cluster import WorkerConfig


def run(client: Client, tasks: int, directory: Path) -> float:
    directory.mkdir()
    job = Job(default_workdir=directory)
    for _ in range(tasks):
        job.program(["/bin/true"])
    began = time.monotonic()
    client.wait_for_jobs([client.submit(job)])  # It raises if a task has failed.
    took = time.monotonic() - began
    if len(list(directory.glob("*.stdout"))) != tasks:
        sys.exit("not every task has its output")
    return took


def main() -> None:
    tasks, slots = int(sys.argv[1]), int(sys.argv[2])
    with LocalCluster(worker_config=WorkerConfig(cores=slots)) as cluster:
        client = cluster.client()
        run(client, 1, Path("first"))  # The worker has joined once this has run.
        print(run(client, tasks, Path("timed")))


if __name__ == "__main__":
    main()
