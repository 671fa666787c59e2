"""Runs Dask's scheduler here, and its workers as a service. The argument is this machine's address, as nodes reach it."""

import sys

from distributed import Client, LocalCluster

import tasktier

WORKERS = 2


def main(host: str) -> None:
    fleet = tasktier.Client()
    with LocalCluster(n_workers=0, host=host, protocol="tcp", dashboard_address=None) as cluster, Client(cluster) as dask:
        # The service starts a worker again if it ends, so Dask's nanny has nothing to do.
        options = ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--memory-limit", "1GiB"]
        worker = fleet.spec([sys.executable, "-m", "dask", "worker", cluster.scheduler_address, *options], cpu=1, memory="1GiB")
        if host == "127.0.0.1":
            worker["command"] += ["--host", host]
        fleet.put_service({"name": "dask", "replicas": WORKERS, "task": worker})
        try:
            dask.wait_for_workers(WORKERS)
            total = dask.submit(sum, dask.map(lambda x: x * x, range(100))).result()
            print(f"{total}, from {len(dask.nthreads())} workers")
        finally:
            fleet.delete_service("dask")


if __name__ == "__main__":
    main(sys.argv[1])
