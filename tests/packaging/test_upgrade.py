"""A state directory that an earlier release wrote opens in the current build with nothing lost."""

import contextlib
import shutil
import signal
import subprocess
from types import SimpleNamespace

import pytest

from support import images
from support.mcp_clients import RawMcpClient, initialize_request
from support.program import ROOT, output_of, unused_uid
from support.server import Server
from support.web_servers import Origin

# One commit for each stored format that was released.
RELEASES = ["be887ce"]

FILL = """pip install -q tiny && npm install --silent --no-audit tiny
mkdir -p deep/er && echo $NAME >deep/er/name && chmod 640 deep/er/name && touch -d @1234567890 deep/er/name
ln deep/er/name hard && ln -s deep/er/name soft && echo home >~/note && echo tmp >/tmp/note"""
SHOW = """python3 -c 'import tiny; print(tiny.VERSION)' && node -p 'require("tiny").name'
cat soft ~/note /tmp/note && stat -c '%a %Y %h' hard"""
STATES = ("running", "stopped", "paused")


def shown(name):
    return f"1.0\ntiny\n{name}\nhome\ntmp\n640 1234567890 2\n"


def mcp_shell(sandlot, command, *flags, before=None):
    """What a command prints in a `sandlot mcp` of its own, after a call of the tool `before`."""
    raw_client = RawMcpClient(sandlot, *flags)
    raw_client.ask(initialize_request())
    if before:
        raw_client.text(before)
    text = raw_client.text("sandbox_exec", command=command)
    raw_client.process.stdin.close()
    assert raw_client.process.wait() == 0
    return text


def write_state(server):
    """Stores one of everything, and returns what the release said of each."""
    sandlot = server.sandlot
    server.call("POST", "/v1/volumes", {"name": "data"})
    sandboxes = {}
    for name in STATES:
        sandboxes[name] = server.create(
            name=name,
            env={"NAME": name},
            labels={"was": name},
            memory_mb=700,
            volumes=[{"volume": "data", "path": "/data"}],
        )
        server.sh(sandboxes[name], f"{FILL} && echo $NAME >/data/$NAME")
    context = server.act(sandboxes["running"], "contexts", language="python")["id"]
    server.act(sandboxes["running"], "snapshot", name="base")
    server.act(sandboxes["stopped"], "stop")
    server.act(sandboxes["paused"], "pause")

    images.import_image(sandlot, "debian", images.debian_root())
    sandboxes["on-image"] = server.create(name="on-image", image="debian", network="none")
    server.sh(sandboxes["on-image"], "echo changed >/etc/motd && rm /usr/bin/yes")

    tenant, revoked = (server.call("POST", "/v1/keys", {"name": name}) for name in ("tenant", "revoked"))
    server.call("DELETE", f"/v1/keys/{revoked['id']}")
    client = server.client(tenant["key"])
    tenants_sandbox = client.create()
    client.sh(tenants_sandbox, "echo theirs >note")

    mcp_shell(sandlot, f"NAME=mcp; {FILL}")
    mcp_shell(sandlot, "echo later >after-checkpoint", before="checkpoint")
    mcp_shell(sandlot, "echo beside >~/note", "--workspace", sandlot.folder("project"))
    return SimpleNamespace(
        sandboxes=sandboxes,
        context=context,
        first_key=server.key,
        tenant_key=tenant["key"],
        revoked_key=revoked["key"],
        tenants_sandbox=tenants_sandbox,
        lists=lists_of(server),
    )


def lists_of(server):
    kinds = ("sandboxes", "snapshots", "volumes", "images", "keys")
    return {kind: server.call("GET", f"/v1/{kind}")["items"] for kind in kinds}


@pytest.fixture(
    scope="module",
    params=[
        (release, *way) for release in RELEASES for way in [("root", "SIGTERM"), ("ordinary", "SIGKILL")]
    ],
    ids="-".join,
)
def upgraded(request, open_sandlot):
    """What the release stored, with a `server` of the current build on the same state directory."""
    release, user, ending = request.param
    built = ROOT / "build/releases" / release
    subprocess.run([ROOT / "scripts/build-release", release, built], check=True)
    with (
        open_sandlot(0 if user == "root" else unused_uid()) as sandlot,
        contextlib.closing(Origin()) as index,
    ):
        index.add_wheel("tiny")
        index.add_npm_package("tiny")
        sandlot.env |= {"PIP_INDEX_URL": f"{index.url}/simple", "NPM_CONFIG_REGISTRY": f"{index.url}/npm/"}
        todays = sandlot.program
        sandlot.program = shutil.copytree(built, sandlot.home / "release") / "sandlot"
        with contextlib.closing(Server(sandlot)) as server:
            stored = write_state(server)
            # Whatever is found installed from here on was not fetched again.
            index.pages.clear()
            sandlot.program = todays
            server.restart(signal.Signals[ending])
            stored.server, stored.lists_after = server, lists_of(server)
            yield stored


def test_every_record_keeps_its_fields(upgraded):
    for kind, before in upgraded.lists.items():
        after = upgraded.lists_after[kind]
        assert len(after) == len(before) > 0, kind
        for old, new in zip(before, after, strict=True):
            # The time of last use is stored only now and then.
            lasting = old.keys() - {"active_at"}
            assert {name: new[name] for name in lasting} == {name: old[name] for name in lasting}


@pytest.mark.parametrize("state", STATES)
def test_a_sandbox_has_its_files_packages_and_volume(upgraded, state):
    server, sandbox = upgraded.server, upgraded.sandboxes[state]
    assert server.get(sandbox)["state"] == state
    server.act(sandbox, "start")
    assert server.sh(sandbox, SHOW) == shown(state)
    assert server.sh(sandbox, "cat /data/*; echo $NAME") == f"paused\nrunning\nstopped\n{state}\n"


def test_a_context_keeps_its_id(upgraded):
    code = "import tiny; print(tiny.VERSION)"
    result = upgraded.server.run(upgraded.sandboxes["running"], context=upgraded.context, code=code)
    assert output_of(result) == "1.0\n"


def test_a_snapshot_starts_sandboxes(upgraded):
    assert upgraded.server.sh(None, SHOW, snapshot="base") == shown("running")


def test_an_image_and_the_changes_to_it_are_kept(upgraded):
    server, look = upgraded.server, "grep -c changed /etc/motd; ls /usr/bin | grep -cx yes; true"
    assert server.sh(upgraded.sandboxes["on-image"], look) == "1\n0\n"
    assert server.sh(None, look, image="debian") == "0\n1\n"


def test_each_key_keeps_its_rights(upgraded):
    server = upgraded.server
    tenant = server.client(upgraded.tenant_key)
    assert server.key == upgraded.first_key
    assert tenant.ids() == [upgraded.tenants_sandbox]
    assert tenant.sh(upgraded.tenants_sandbox, "cat note") == "theirs\n"
    assert server.client(upgraded.revoked_key).request("GET", "/v1/sandboxes").status == 401


def test_mcp_has_its_files_and_its_checkpoint(upgraded):
    sandlot, common = upgraded.server.sandlot, ("--project", "none")
    assert shown("mcp") + "later\n" in mcp_shell(sandlot, f"{SHOW}; cat after-checkpoint", *common)
    rolled_back = mcp_shell(
        sandlot, f"{SHOW}; [ -e after-checkpoint ] || echo gone", *common, before="rollback"
    )
    assert shown("mcp") + "gone\n" in rolled_back
    assert "beside\n" in mcp_shell(sandlot, "cat ~/note", "--workspace", sandlot.folder("project"))
