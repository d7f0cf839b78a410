"""The OpenAPI file and the shell examples in docs/api.md, checked against a running server."""

import contextlib
import json
import re

import pytest

from support import images
from support.openapi import CheckedClient
from support.program import ROOT
from support.scripted_model import ScriptedModel, block

REST = ROOT / "src/api/rest"
ENGINE_FOLDERS = ["util", "egress", "images", "engine", "sandbox", "server"]


@pytest.fixture
def api(server):
    return CheckedClient(server)


def test_the_file_is_served_as_it_is_written(server):
    assert server.request("GET", "/v1/openapi.json").body == (REST / "openapi.json").read_bytes()


def test_the_file_and_the_door_have_the_same_routes(api):
    table = (REST / "door.c").read_text().replace('SANDBOX "', '"~').replace("SANDBOX,", '"~",')
    routes = re.findall(r'{ "([A-Z]+)", "([^"]+)"', table)
    assert len(routes) == table.count(", route_")
    in_door = {(method, path.replace("~", "/v1/sandboxes/{id}")) for method, path in routes}
    assert in_door == {(method, path) for method, path, _ in api.operations.values()}


def test_the_file_names_every_field_and_query_parameter_that_is_read(api):
    sources = [
        *REST.glob("*.c"),
        *(path for name in ENGINE_FOLDERS for path in (ROOT / "src" / name).rglob("*.c")),
    ]
    text = "".join(path.read_text() for path in sources)
    fields = re.findall(r'{ "(\w+)", read_\w+', text)
    queries = re.findall(r'"(\w+)"', "".join(re.findall(r"rest_allow_query\(call, error,[^)]*", text)))
    assert fields and queries
    document = json.dumps(api.document)
    assert [name for name in fields if f'"{name}": {{' not in document] == []
    assert [name for name in queries if f'"name": "{name}", "in": "query"' not in document] == []


def test_a_key_is_needed_where_the_file_says_so(api, server):
    for method, path, operation in api.operations.values():
        reply = server.client(None).request(method, re.sub(r"{\w+}", "1", path))
        assert reply.status == (200 if operation.get("security") == [] else 401), path


def use_runs(api, box):
    plot = "import matplotlib.pyplot as p, os; p.bar(['u'], [2]); open('f', 'w'); os.write(1, b'\\xff'); 1/0"
    result = api.call("runOnce", body={"code": plot, "memory_mb": 512, "filename": "plot.py"})
    assert result["charts"] and result["files"] and result["stdout_base64"]
    assert "plot.py" in result["error"]["traceback"]
    api.call("runOnce", body={"command": "true", "stream": True})
    assert api.call("run", box, {"command": "sleep 9", "timeout": 0.05})["limit"] == "time"
    api.call("run", box, {"command": "true", "background": True}, status=201)
    api.call("run", box, {}, status=400)
    api.call("cancelRuns", box)
    api.call("getRun", [api.call("listRuns", sandbox=box[0], limit=1)["items"][0]["id"]])


def use_the_agent(api, box, model):
    model.will_say(*[block("true"), "[TASK_COMPLETED: done]"] * 2)
    assert api.call("agentOnce", body={"task": "nothing", "max_steps": 2})["agent"]
    assert api.call("agent", box, {"task": "nothing"})["agent"]


def use_contexts_and_shells(api, box):
    context = api.call("createContext", box, {"language": "python", "cwd": "/tmp"})["id"]
    assert api.call("run", box, {"code": "display(1); 2", "context": context})["displays"]
    api.call("run", box, {"command": "cd /", "shell": "one"})
    for kind, name in [("Context", context), ("Shell", "one")]:
        assert api.call(f"list{kind}s", box)["items"]
        for action in ("interrupt", "restart", "delete"):
            api.call(action + kind, [*box, name])


def use_processes(api, box):
    started = api.call("startProcess", box, {"argv": ["cat"], "terminal": True, "rows": 9, "name": "cat"})
    process = [*box, started["id"]]
    api.call("writeInput", process, b"hello\n")
    api.call("resizeTerminal", process, {"rows": 10, "columns": 20})
    api.call("signalProcess", process, {"signal": "SIGCONT"})
    assert api.call("readOutput", process, wait=30)["items"]
    api.call("readOutput", process, follow="true")
    assert api.call("listProcesses", box)["items"]
    api.call("getProcess", process)
    assert api.call("cancelProcess", process)["result"]
    api.call("deleteProcess", process)
    api.call("startProcess", box, {"command": "true", "stream": True}, status=200)


def use_files(api, box):
    api.call("makeFolder", box, path="d", status=201)
    api.call("makeFolder", box, path="d", status=200)
    api.call("uploadFile", box, b"needle", path="d/a", mode="600")
    api.call("downloadFile", box, path="d/a")
    api.call("downloadFile", box, headers={"Range": "bytes=1-2"}, path="d/a", status=206)
    api.call("changeMode", box, path="d/a", mode="644")
    api.call("makeLink", box, path="made", target=b"\xff")
    api.call("moveFile", box, path="d/a", to=b"d/\xff")
    api.call("run", box, {"command": "ln -s nowhere d/link"})
    assert api.call("statFile", box, path="d/link")["target"]
    assert len(api.call("listFolder", box, path="d", depth=2)["items"]) == 2
    assert api.call("searchFiles", box, text="needle")["items"]
    api.call("watchFiles", box, recursive="true")
    api.call("removeFile", box, path="d", recursive="true")


def use_services(api, box):
    started = api.call("startService", box, {"command": "python3 -m http.server $PORT", "port": 8000})
    assert api.call("listServices", box)["items"]
    api.call("getPreview", [*box, 8000], expires_in=60)
    for name in ("getService", "readServiceLogs", "stopService"):
        api.call(name, [*box, started["id"]])


def use_snapshots_and_volumes(api, box):
    snapshot = api.call("createSnapshot", box, {"name": "first", "replace": True, "idle_timeout": 600})["id"]
    assert api.call("listSnapshots", sandbox=box[0])["items"]
    api.call("createVolume", body={"name": "data"})
    assert api.call("listVolumes")["items"]
    mounts = [{"volume": "data", "path": "/data", "subpath": "a", "read_only": True}]
    api.call("deleteSandbox", [api.call("forkSandbox", box, {"name": "twin", "volumes": mounts})["id"]])
    api.call("rollBackSandbox", box, {"snapshot": snapshot})
    for name in ("pauseSandbox", "getUsage", "resumeSandbox"):
        api.call(name, box)
    for action in ("get", "delete"):
        api.call(f"{action}Snapshot", [snapshot])
        api.call(f"{action}Volume", ["data"])


def use_the_server(api, _box):
    key = api.call("createKey", body={"name": "spare"})
    assert api.call("listKeys")["items"]
    api.call("revokeKey", [key["id"]], purge="true")
    for name in ("getHealth", "listServers", "listBackends", "getMetrics", "getOpenApi"):
        api.call(name)


def use_images(api, _box):
    archive = images.oci_archive(images.layer(images.entry("note")))
    with contextlib.closing(images.Registry(api.server.sandlot.folder("registry"))) as registry:
        api.call("pullImage", body={"reference": registry.push("one", archive), "insecure": True})
    api.call("importImage", body=archive, name="two")
    api.call(
        "buildImage", body={"name": "three", "containerfile": "FROM scratch\nCOPY a /", "files": {"a": "b"}}
    )
    assert len(api.call("listImages")["items"]) == 2
    api.call("getImage", ["two"])
    api.call("removeImage", ["two"])


def use_the_sandbox(api, box):
    assert api.call("listSandboxes", label="a=b", limit=1)["items"]
    api.call("updateSandbox", box, {"env": {"GONE": None}, "lifetime": 600})
    for name in ("getSandbox", "stopSandbox", "startSandbox", "deleteSandbox"):
        api.call(name, box)
    api.call("getSandbox", box, status=404)


def test_every_operation_answers_as_the_file_says(start_server, sandlot):
    model = ScriptedModel()
    api = CheckedClient(
        start_server("--model-url", model.url, "--image-rights", "build", env=images.podman_settings(sandlot))
    )
    box = [api.call("createSandbox", body={"name": "tour", "labels": {"a": "b"}})["id"]]
    with contextlib.closing(model):
        use_the_agent(api, box, model)
    uses = use_runs, use_contexts_and_shells, use_processes, use_files, use_services, use_the_server
    for use in (*uses, use_snapshots_and_volumes, use_images, use_the_sandbox):
        use(api, box)
    assert api.succeeded == set(api.operations)


def test_the_story_in_the_manual_works_with_curl_alone(server, sandlot):
    story = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL))
    counts = {"Adelie": 152, "Gentoo": 124, "Chinstrap": 68}
    sandlot.file("penguins.csv", "species\n" + "".join(f"{name}\n" * n for name, n in counts.items()))
    settings = {"SANDLOT_URL": server.url, "SANDLOT_API_KEY": server.key}
    done = sandlot.outside("bash", "-ec", story, env=settings)
    assert done.returncode == 0, done.stdout + done.stderr
    [chart] = json.loads((sandlot.home / "result.json").read_text())["charts"]
    assert chart["type"] == "bar"
    assert {bar["label"]: bar["value"] for bar in chart["elements"]} == counts
    assert server.ids() == []
