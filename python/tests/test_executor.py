import concurrent.futures
import os
import sys
import time

import pytest
from conftest import eventually

import tasktier
from tasktier import _calls

# The whole figure takes some minutes of CPU, most of it in starting Python.
ITEMS = int(os.environ.get("MAP_ITEMS", "300"))


def executor(client, **options):
    return tasktier.Executor(client, python=sys.executable, **options)


def test_values_and_exceptions_come_back(client):
    def fail(text):
        raise KeyError(text)

    with executor(client) as pool:
        small, large = pool.submit(lambda a, b: a + b, 1, b=2), pool.submit(lambda data: data * 2, b"x" * 1_000_000)
        failed, killed = pool.submit(fail, "gone"), pool.submit(os._exit, 7)
        assert list(pool.map(abs, [])) == []
    assert (small.result(0), large.result(0)) == (3, b"x" * 2_000_000)
    assert isinstance(failed.exception(0), KeyError) and "in fail" in str(failed.exception().__cause__)
    assert isinstance(killed.exception(0), tasktier.TaskFailed) and "7" in str(killed.exception())


def test_a_map_is_one_job_of_chunks(client, monkeypatch):
    monkeypatch.setattr(_calls, "_STAGE_BYTES", 80)
    with executor(client, labels={"map": "chunks"}, max_workers=2) as pool:
        assert list(pool.map(lambda x, y: x * y, range(10), range(10), chunksize=3)) == [x * x for x in range(10)]
    [job] = client.jobs(label="map=chunks")
    assert job.counts.success == 4 and len(job.stages) > 1


def test_a_large_map_takes_few_requests(client, monkeypatch):
    requests, request = [], client._http.pool.request
    monkeypatch.setattr(client._http.pool, "request", lambda *args, **more: requests.append(args) or request(*args, **more))
    with executor(client) as pool:
        assert list(pool.map(lambda x: -x, range(ITEMS))) == [-x for x in range(ITEMS)]
    print(f"{ITEMS} items took {len(requests)} requests")
    assert len(requests) < 100


def test_cancel_ends_a_task_that_runs(client):
    with executor(client, labels={"to": "cancel"}) as pool:
        future = pool.submit(time.sleep, 600)
        [task] = eventually(lambda: list(client.tasks(label="to=cancel", state="RUNNING")))
        assert future.cancel() and concurrent.futures.wait([future], 0).done
    assert client.wait(task.id, 60).reason == "terminated"


def test_a_gap_in_the_events_loses_no_result(client, monkeypatch):
    cursors = iter(["other-1-0"])
    monkeypatch.setattr(client, "event_cursor", lambda real=client.event_cursor: next(cursors, None) or (wait(), real())[1])

    def wait():
        eventually(lambda: list(client.jobs(label="gap=1", state="SUCCESS")))

    with executor(client, labels={"gap": "1"}) as pool:
        assert pool.submit(abs, -1).result(120) == 1


def test_send_and_one_setup_for_all_calls(client, tmp_path):
    (tmp_path / "mine.py").write_text("ANSWER = 42")

    def look(_):
        with open(os.environ["TASK_SETUP"] + "/mark") as mark:
            return __import__("mine").ANSWER, mark.read()

    setup = "od -N8 /dev/urandom > $TASK_SETUP/mark"
    with executor(client, send=tmp_path, setup=setup, placement={"node": "n1"}) as pool:
        first = pool.submit(look, 1).result()
        assert first[0] == 42 and pool.submit(look, 2).result() == first


def test_another_version_of_python_is_named(client, monkeypatch):
    monkeypatch.setattr(_calls, "VERSION", "3.1")
    with executor(client) as pool, pytest.raises(tasktier.TaskFailed, match=r"has Python 3\.\d\d .*this is Python 3\.1;"):
        pool.submit(abs, 1).result()
