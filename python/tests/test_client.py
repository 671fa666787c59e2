import ast
import dataclasses
import http.client
import http.server
import inspect
import re
import socket
import threading
import typing

import pytest
from conftest import eventually

import tasktier
from tasktier import _client, _replies, _requests


def test_a_task_with_files(client, tmp_path):
    (tmp_path / "in/build").mkdir(parents=True)
    for name, text in {".gitignore": "build/\n*.log\n!keep.log", "a.log": "", "keep.log": "", "build/x": ""}.items():
        (tmp_path / "in" / name).write_text(text)
    status = client.run(["sh", "-c", "ls; echo made > out; exit 3"], cpu=0.5, timeout=60, send=tmp_path / "in", outputs=["out"])
    assert (status.state, status.exit_code, client.logs(status.id)) == ("FAIL", 3, b"keep.log\n")
    client.fetch(status.id, tmp_path)
    assert (tmp_path / "out").read_text() == "made\n"
    assert client.file(client.put_file(b"x" * (2 << 20))) == b"x" * (2 << 20)
    assert status.id in [task.id for task in client.tasks(state="FAIL", since=status.submitted_at)]


def test_errors_name_the_field(client):
    with pytest.raises(tasktier.Invalid) as raised:
        client.run(["true"], cpu=-1)
    assert raised.value.field == "resources.cpu"
    with pytest.raises(tasktier.NotFound):
        client.task("..")
    with pytest.raises(tasktier.Expired):
        next(client.events("other-1-0"))


def test_a_schedule_its_events_and_sql(client):
    events = client.events()
    assert client.put_schedule({"name": "s", "cron": "@yearly", "task": client.spec(["true"])}).next.month == 1
    job = client.run_schedule("s")
    assert next(event for event in events if event.id == job.id and event.state == "SUCCESS").kind == "job"
    assert [run.state for run in client.pause_schedule("s").runs] == ["SUCCESS"]
    assert client.sql("SELECT name, paused FROM schedules").rows == [["s", 1]]
    client.delete_schedule("s")
    assert not list(client.schedules())


def test_an_open_job_and_a_service(client):
    job = client.submit_job({"open": True})
    client.put_stage(job.id, {"name": "a", "task": {"command": ["true"]}, "max_inputs": 2})
    client.add_inputs(job.id, "a", [{"name": name} for name in "xyz"])
    with pytest.raises(TimeoutError):
        client.wait_job(job.id, timeout=0.01)
    client.close_job(job.id)
    assert client.wait_job(job.id).counts.success == 2
    events = client.events()
    client.put_service({"name": "web", "task": client.spec(["sleep", "600"], cpu=0.1)})
    eventually(lambda: [service.state for service in client.services()] == ["ready"])
    client.delete_service("web")
    states = (event.state for event in events if event.kind == "service")
    assert list(iter(states.__next__, "deleted")) == ["degraded", "ready", "stopping"]


def test_a_dead_replica_and_a_lost_reply_make_one_task(client):
    class LosesReplies(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            daemon = http.client.HTTPConnection(client._http.urls[0].removeprefix("http://"))
            daemon.request("POST", self.path, self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
            stored.append(daemon.getresponse().status)

    stored = []
    token = client._http._headers["Authorization"].split()[1]
    with socket.socket() as dead, http.server.HTTPServer(("127.0.0.1", 0), LosesReplies) as lossy:
        dead.bind(("127.0.0.1", 0))
        threading.Thread(target=lossy.handle_request, daemon=True).start()
        urls = [f"http://127.0.0.1:{port}" for port in (dead.getsockname()[1], lossy.server_port)]
        tasktier.Client([*urls, *client._http.urls], token).run(["true"], labels={"once": "1"})
        with pytest.raises(tasktier.Unavailable):
            tasktier.Client(urls[0], token, patience=0.1).task("x")
    assert (stored, len(list(client.tasks(label="once=1")))) == ([201], 1)


def test_the_client_keeps_to_the_openapi_document(client):
    document = client._http.call("GET", "/openapi.json")
    schemas = document["components"]["schemas"]
    for name, kind in [*vars(_requests).items(), *vars(_replies).items()]:
        if typing.is_typeddict(kind) and name != "Fields":
            # Standard input needs a WebSocket, which this client does not speak.
            assert set(typing.get_type_hints(kind)) == set(schemas[name]["properties"]) - {"stdin", "tty"}, name
        elif dataclasses.is_dataclass(kind) and name not in ("Reply", "Run", "Event"):
            fields = {field.name: field for field in dataclasses.fields(kind) if field.name != "raw"}
            needed = {name for name, f in fields.items() if f.default is f.default_factory is dataclasses.MISSING}
            assert set(fields) <= set(schemas[name]["properties"]) and needed <= set(schemas[name]["required"]), name

    offered = {
        (method.upper(), re.sub(r"{\w+}", "{}", path).removeprefix("/v1/"))
        for path, operations in document["paths"].items()
        for method in operations
    }
    used = set()
    for call in (node for node in ast.walk(ast.parse(inspect.getsource(_client))) if isinstance(node, ast.Call)):
        texts = [arg.value for arg in call.args if isinstance(arg, ast.Constant)]
        name = getattr(call.func, "attr", "")
        used |= {("GET", texts[0])} if name == "_pages" else set()
        for arg in call.args:
            if isinstance(arg, ast.Call) and getattr(arg.func, "id", "") == "route" and isinstance(arg.args[0], ast.Constant):
                used.add(("DELETE" if name == "remove" else texts[0] if texts else "GET", arg.args[0].value))
    covered = {
        (method, path) for method, path in offered if re.match("tasks|batch|jobs|services|schedules|files|events|sql", path)
    }
    # The ways into a task are left to tierctl.
    assert used == {(method, path) for method, path in covered if not re.fullmatch("tasks/{}/(exec|stdin|files|listing)", path)}
