"""Daytona's Python SDK, unmodified: the lifecycle and settings of sandboxes, snapshots and volumes."""

import contextlib
import http.server
import sys
import threading
import urllib.parse

import daytona
import pytest
import socketio
from daytona import (
    CreateSandboxFromImageParams,
    CreateSandboxFromSnapshotParams,
    ListSandboxesQuery,
    Resources,
)
from daytona.common import errors

from support import images
from support.daytona_sdk import daytona_pointed_at
from support.program import wait_until
from support.server import Server


@pytest.fixture(scope="module")
def own_server(open_sandlot):
    with (
        open_sandlot() as instance,
        contextlib.closing(Server(instance)) as running,
        daytona_pointed_at(running),
    ):
        yield running


@pytest.fixture
def client(own_server):
    yield daytona.Daytona()
    own_server.delete_all()


def create(client, **fields):
    return client.create(CreateSandboxFromSnapshotParams(**fields))


SECOND_VERSION = """
import asyncio, daytona
from daytona.v0 import CodeRunParams

with daytona.Daytona() as client:
    box = client.v0.create()
    print(box.process.code_run("import sys; print(sys.argv[1], end='')", CodeRunParams(argv=["a"])).result)
    print(box.code_interpreter.run_code("print(end='b')").stdout, box.process.exec("exit 3").exit_code)
    try:
        client.v2.create()
    except daytona.DaytonaError as error:
        print(error)

async def story():
    async with daytona.AsyncDaytona() as client:
        await (await client.v0.get(box.id)).delete()
        print([each async for each in client.v0.list()])

asyncio.run(story())
"""


def test_what_the_server_prints_aims_version_2_at_it(start_server):
    """The server and its client have only loopback, so nothing can leave if the SDK ignores a variable."""
    server = start_server(prefix=("unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"))
    assert "export DAYTONA_API_URL=$SANDLOT_URL/api DAYTONA_API_KEY=$SANDLOT_API_KEY" in server.banner
    pasted = [line for line in server.banner.splitlines() if line.startswith("  export ")]
    run = server.sandlot.outside(
        *("nsenter", "--net", "--target", server.process.pid),
        *("sh", "-ec", "\n".join([*pasted, 'exec "$@"']), "sh", sys.executable, "-c", SECOND_VERSION),
        env={"PYTHONPATH": f"{sys.prefix}/daytona2"},
    )
    assert run.returncode == 0, run.stderr
    code, cell, refusal, left = run.stdout.splitlines()
    assert (code, cell, left) == ("a", "b 3", "[]")
    assert "v2 API" in refusal and "not supported" in refusal


def test_a_sandbox_is_its_keys_alone(own_server, client):
    sandbox = create(client, name="mine")
    assert client.get("mine").id == sandbox.id
    with pytest.raises(errors.DaytonaConflictError):
        create(client, name="mine")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(errors.DaytonaAuthenticationError):
        patch.setenv("DAYTONA_API_KEY", "wrong")
        daytona.Daytona().get("mine")
    stranger = own_server.new_tenant()
    for path in (f"/api/sandbox/{sandbox.id}", "/api/sandbox/mine", f"/api/toolbox/{sandbox.id}/work-dir"):
        assert stranger.request("GET", path).status == 404
        assert own_server.client(None).request("GET", path).status == 401
    token = sandbox.get_preview_link(1).token
    assert (
        own_server.client(None)
        .request("DELETE", f"/api/sandbox/{sandbox.id}", DAYTONA_SANDBOX_AUTH_KEY=token)
        .status
        == 401
    )


def test_the_event_socket_admits_a_key_and_does_not_delay_a_stop(start_server):
    server = start_server("--shutdown-grace", "3600")

    def dial(key):
        socket = socketio.Client(reconnection=False)
        socket.connect(
            server.url,
            socketio_path="api/socket.io",
            auth={"token": key},
            transports="websocket",
            wait_timeout=30,
        )
        return socket

    with daytona_pointed_at(server):
        with pytest.raises(socketio.exceptions.ConnectionError):
            dial("wrong")
        assert dial(server.key).call("subscribe", ["x"])["ok"] is False
    assert server.stop() == 0


def test_a_setting_enforces_the_documented_exec_timeout(start_server):
    with daytona_pointed_at(start_server("--daytona-exec-timeout", "1")):
        process = daytona.Daytona().create().process
        with pytest.raises(errors.DaytonaTimeoutError, match="limit of 1 s"):
            process.exec("sleep 60")
        assert process.exec("sleep 1.2", timeout=60).exit_code == 0


def test_stopping_archiving_and_pausing(client):
    sandbox = client.create()
    sandbox.process.exec("echo kept >file")
    sandbox.process.create_session("s")
    with pytest.raises(errors.DaytonaBadRequestError, match="stop"):
        sandbox.archive()
    sandbox.stop()
    with pytest.raises(errors.DaytonaError, match="stopped"):
        sandbox.process.exec("true")
    sandbox.archive()
    assert client.get(sandbox.id).state == "archived"
    sandbox.resize(Resources(cpu=1, memory=2))
    sandbox.start()
    assert (sandbox.state, sandbox.cpu, sandbox.process.exec("cat file").result) == ("started", 1, "kept\n")
    assert sandbox.get_metrics_latest().mem_total == 2 << 30
    sandbox.process.create_session("s")

    sandbox.code_interpreter.run_code("k = 5")
    sandbox.pause()
    assert sandbox.state == "paused"
    sandbox.start()
    assert sandbox.code_interpreter.run_code("print(k)").stdout == "5\n"
    sandbox.delete(wait=True)
    with pytest.raises(errors.DaytonaNotFoundError):
        client.get(sandbox.id)


def test_timers_and_variables_reach_the_engine(own_server, client):
    def engine(*names):
        return [own_server.get(sandbox.id)[name] for name in names]

    sandbox = create(client, env_vars={"A": "1", "B": "2"})
    assert (sandbox.auto_stop_interval, sandbox.auto_delete_interval, sandbox.auto_archive_interval) == (
        15,
        -1,
        10080,
    )
    sandbox.set_auto_pause_interval(3)
    sandbox.set_autostop_interval(0)
    sandbox.set_auto_delete_interval(2)
    sandbox.set_auto_archive_interval(7)
    sandbox.set_ttl(5)
    sandbox.refresh_activity()
    assert engine("on_idle", "idle_timeout", "stopped_lifetime", "lifetime") == ["pause", 180, 120, 300]
    sandbox.refresh_data()
    assert (sandbox.auto_stop_interval, sandbox.auto_pause_interval, sandbox.auto_archive_interval) == (
        0,
        3,
        7,
    )
    sandbox.update_env({"C": "3"}, unset=["A"])
    assert sandbox.process.exec("echo $A$B$C").result == "23\n"

    fleeting = create(client, ephemeral=True)
    fleeting.stop()
    assert own_server.ids() == [sandbox.id]


def test_the_engine_keeps_those_timers(own_server, client):
    paused = own_server.create(idle_timeout=0.2, on_idle="pause")
    kept = own_server.create(idle_timeout=0.2)
    own_server.create(idle_timeout=0.2, ephemeral=True)
    own_server.create(idle_timeout=0.2, stopped_lifetime=0.2)
    states = {paused: "paused", kept: "stopped"}
    wait_until(lambda: {each.id: each.state for each in client.list()} == states, "each has met its end")


def test_lists_are_filtered_sorted_and_paged(own_server, client):
    def names(**query):
        return [each.name for each in client.list(ListSandboxesQuery(**query))]

    made = [create(client, name=name, labels={"n": name}) for name in ("Bb", "a", "ba")]
    own_server.create(name="c", language="bash", cpus=0.5)
    made[1].stop()
    assert names(limit=1) == ["c", "ba", "a", "Bb"]
    assert names(sort="name", order="asc", limit=3) == ["Bb", "a", "ba", "c"]
    assert names(name="b") == ["ba", "Bb"]
    assert names(labels={"n": "a"}) == names(states=["stopped", "archived"]) == ["a"]
    assert names(max_cpu=1, created_at_after="2020-01-01T00:00:00+02:00") == ["c"]
    for each in client.list(ListSandboxesQuery(limit=1)):
        each.delete()
    assert names() == []


def test_what_cannot_be_honoured_is_refused(own_server, client):
    for fields in (
        {"outbound_proxy_url": "http://127.0.0.1:1"},
        {"secrets": {"A": "b"}},
        {"kvm": True},
        {"os_user": "nobody"},
        {"os_user": "root"},
    ):
        with pytest.raises(errors.DaytonaBadRequestError, match="not supported"):
            create(client, **fields)
    with pytest.raises(errors.DaytonaForbiddenError, match="image-rights"):
        client.create(CreateSandboxFromImageParams(image=daytona.Image.base("default").run_commands("true")))
    with pytest.raises(errors.DaytonaError, match="sandlot image pull"):
        client.create(CreateSandboxFromImageParams(image="absent:1"))
    assert own_server.request("POST", "/api/sandbox", {"futureRestriction": True}).status == 400
    assert own_server.ids() == []
    assert create(client, os_user="daytona").user == "user"
    saved = {"dockerfileContent": "\ufeff# note\r\n\r\nfrom default \r\n"}
    assert own_server.call("POST", "/api/sandbox", {"buildInfo": saved, "memory": 2})["memory"] == 2


def test_network_rules(start_server):
    origin = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=origin.serve_forever, daemon=True).start()
    address, name = f"127.0.0.1:{origin.server_port}", f"localhost:{origin.server_port}"

    def status(url):
        return sandbox.process.exec(f"curl -s --noproxy '' -o /dev/null -w '%{{http_code}}' {url}").result

    with contextlib.closing(origin.socket), daytona_pointed_at(start_server("--allow", f"{address},{name}")):
        client = daytona.Daytona()
        sandbox = create(client, network_block_all=True)
        sandbox.update_network_settings(domain_allow_list="")
        assert sandbox.network_block_all and status(address) == "403"
        sandbox.update_network_settings(domain_allow_list=name)
        sandbox.update_network_settings(network_allow_list="")
        assert (sandbox.domain_allow_list, status(name), status(address)) == (name, "501", "403")
        sandbox.update_network_settings(network_allow_list=address)
        assert (sandbox.network_block_all, sandbox.network_allow_list) == (False, address)
        assert (status(address), status(name)) == ("501", "403")
        assert "only its allowed hosts" in sandbox.process.exec("curl -s -d x 127.0.0.1:47100/_pip/").result
        with pytest.raises(errors.DaytonaForbiddenError, match="max-network"):
            create(client, domain_allow_list="a.invalid")
        origin.shutdown()


def test_previews_by_host(start_server):
    server = start_server("--preview-domain", "preview.example")

    def visit(url, **headers):
        parts = urllib.parse.urlsplit(url)
        assert parts.netloc == f"47201-{sandbox.id}.preview.example:{server.port}"
        target = f"/a?{parts.query}"
        return server.client(None).request("GET", target, headers={"Host": parts.netloc} | headers)

    with daytona_pointed_at(server):
        sandbox = daytona.Daytona().create()
        sandbox.process.exec("echo hi >a; nohup python3 -m http.server 47201 -b 127.0.0.1 >log 2>&1 &")
        link, signed = sandbox.get_preview_link(47201), sandbox.create_signed_preview_url(47201, 600)
        token = {"x-daytona-preview-token": link.token}
        wait_until(lambda: visit(link.url, **token).body == b"hi\n", "it serves")
        assert (visit(link.url).status, visit(signed.url).body) == (401, b"hi\n")
        sandbox.expire_signed_preview_url(47201, signed.token)
        assert visit(signed.url).status == 401


def test_snapshots_and_forks(client):
    source = client.create(
        CreateSandboxFromImageParams(image="default", resources=Resources(memory=2), language="javascript")
    )
    source.process.exec("echo one >file")
    source.create_snapshot("team/saved:1")
    source.process.exec("echo two >file")
    copy, restored = source.fork("copy"), create(client, snapshot="team/saved:1")
    assert (
        copy.process.code_run("console.log(require('fs').readFileSync('file', 'utf8'))").result == "two\n\n"
    )
    assert (restored.process.exec("cat file").result, restored.memory, restored.snapshot) == (
        "one\n",
        2,
        "team/saved:1",
    )

    blank = client.snapshot.create(
        daytona.CreateSnapshotParams(name="blank", image="default", resources=Resources(cpu=1))
    )
    assert create(client, snapshot=blank.name).cpu == 1
    assert [each.name for each in client.snapshot.list().items] == ["blank", "team/saved:1", "default"]
    assert client.snapshot.list(page=2, limit=2).items[0].general
    client.snapshot.delete(blank)
    client.snapshot.delete("team/saved:1")
    with pytest.raises(errors.DaytonaNotFoundError):
        create(client, snapshot="blank")


def test_a_volume_is_shared(client):
    volume = client.volume.get("data", create=True)
    whole = create(
        client, volumes=[daytona.VolumeMount(volume_id=volume.id, mount_path="/home/daytona/data")]
    )
    part = create(
        client, volumes=[daytona.VolumeMount(volume_id="data", mount_path="/mnt/part", subpath="sub")]
    )
    part.fs.upload_file(b"shared", "/mnt/part/file")
    assert whole.fs.download_file("/home/daytona/data/sub/file") == b"shared"
    assert [(each.mount_path, each.subpath) for each in part.volumes] == [("/mnt/part", "sub")]
    assert [each.name for each in client.volume.list()] == ["data"]
    whole.delete()
    part.delete()
    client.volume.delete(volume)
    assert client.volume.list() == []


def test_images_are_used_pulled_and_built(start_server, sandlot, tmp_path):
    server = start_server("--image-rights", "build", env=images.podman_settings(sandlot))
    images.import_image(server.sandlot, "app", images.oci_archive(images.probe_layer(tmp_path)))
    with daytona_pointed_at(server):
        client = daytona.Daytona()
        client.snapshot.create(daytona.CreateSnapshotParams(name="of-app", image="app"))
        with pytest.raises(errors.DaytonaBadRequestError, match='everything as "root"'):
            create(client, snapshot="of-app", os_user="daytona")
        sandbox = create(client, snapshot="of-app", os_user="root")
        assert sandbox.user == "root"
        sandbox.fs.upload_file(b"x", "/home/daytona/file")
        sandbox.fs.set_file_permissions("file", owner="root")
        with pytest.raises(errors.DaytonaForbiddenError, match="not supported"):
            sandbox.fs.set_file_permissions("file", owner="1000")
        assert (sandbox.fs.download_file("file"), sandbox.fs.get_file_info("/bin/probe").is_dir) == (
            b"x",
            False,
        )

        # The server itself stands for a registry that cannot be trusted.
        with pytest.raises(errors.DaytonaError, match=f"docker://127.0.0.1:{server.port}/app"):
            client.create(CreateSandboxFromImageParams(image=f"127.0.0.1:{server.port}/app"))
        built = client.create(
            CreateSandboxFromImageParams(image=daytona.Image.base("scratch").env({"MADE": "yes"}))
        )
        assert server.call("GET", f"/v1/images/{server.get(built.id)['image']}")["env"]["MADE"] == "yes"
