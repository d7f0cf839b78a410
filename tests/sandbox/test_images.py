"""Sandboxes on OCI images: their user and environment, their walls, root inside, and what they keep."""

import contextlib
import hashlib
import json
import subprocess
import time

import pytest
from e2b import SandboxException
from e2b_code_interpreter import Sandbox

from support import host_processes as host
from support import images
from support.cli_client import complaint, succeed
from support.e2b_sdk import pointed_at
from support.images import entry, folder, import_image, layer, oci_archive
from support.mcp_clients import over_stdio
from support.program import output_of, unused_uid, wait_until
from support.server import Server
from support.web_servers import Origin

ACCOUNTS = layer(
    entry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1234:55::/srv/app:/bin/sh\n"),
    entry("etc/group", "staff:x:50:\n"),
    folder("srv/app", uid=1234, gid=55, mode=0o700),
    entry("srv/app/note", "the user's\n", uid=1234, mode=0o600),
    entry("secret", "root's\n", mode=0o600),
)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return images.probe_layer(tmp_path_factory.mktemp("probe"))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """An apt source with one package, which needs a user and a group of its own."""
    tree = tmp_path_factory.mktemp("deb") / "tree"
    control = "Package: tiny\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
    files = {
        "DEBIAN/control": control,
        "DEBIAN/postinst": "#!/bin/sh -e\nuseradd -u 321 tiny\ninstall -dm700 -otiny -gmail /var/lib/tiny\n",
        "usr/bin/tiny": "#!/bin/sh\necho installed\n",
    }
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
        (tree / name).chmod(0o755)
    subprocess.run(["dpkg-deb", "--build", tree], check=True, capture_output=True)
    deb = tree.with_suffix(".deb").read_bytes()
    listing = f"{control}Filename: tiny_1.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
    with contextlib.closing(Origin()) as origin:
        origin.pages |= {
            "/debian/./Packages": listing,
            "/debian/Packages": listing,
            "/debian/tiny_1.deb": deb,
        }
        yield origin


@contextlib.contextmanager
def serve_debian(user, archive):
    etc = user.file("apt/sources.list", f"deb {archive.url}/debian ./\n").parent
    user.env["APT_CONFIG"] = str(user.file("apt.conf", f'Dir::Etc "{etc}";\n'))
    import_image(user, "debian", images.debian_root())
    with contextlib.closing(Server(user)) as running:
        yield running


@pytest.fixture(scope="module")
def roots_server(open_sandlot, archive):
    with open_sandlot() as user, serve_debian(user, archive) as running:
        yield running


@pytest.fixture(scope="module")
def users_server(open_sandlot, archive):
    with (
        open_sandlot(unused_uid()) as user,
        images.subordinate_ids(user),
        serve_debian(user, archive) as running,
    ):
        yield running


@pytest.fixture(params=["roots_server", "users_server"])
def debian(request):
    """A server with the image `debian`: root's, then that of an ordinary user with subordinate ids."""
    running = request.getfixturevalue(request.param)
    yield running
    running.delete_all()


def test_root_installs_a_package_that_outlasts_a_restart(debian, archive):
    sandbox, neighbour = debian.create(image="debian"), debian.create(image="debian")
    # The source is on the host's loopback, which only the gateway can reach.
    sources = f"echo 'deb [trusted=yes] {archive.url}/debian ./' >/etc/apt/sources.list"
    install = (
        f"{sources}; unset no_proxy NO_PROXY; apt-get update && apt-get install -y tiny && rm /usr/bin/yes"
    )
    result = debian.run(sandbox, command=install, timeout=120, merge_output=True)
    assert result["outcome"] == "ok" and "unsandboxed" not in result["stdout"], result["stdout"]
    debian.restart()
    look = "tiny; stat -c %U:%G /var/lib/tiny; su tiny -c 'id -u; touch /tmp/own'; which yes || echo removed"
    assert debian.sh(sandbox, look) == "installed\ntiny:mail\n321\nremoved\n"
    assert debian.sh(neighbour, "command -v tiny yes") == "/usr/bin/yes\n"

    debian.delete_all()
    wait_until(lambda: not list(debian.state_dir.glob("*/*/root/var/lib/tiny")), "its files are removed")


def test_a_snapshot_holds_what_root_changed_and_pins_the_image(debian, probe):
    import_image(debian.sandlot, "pinned", oci_archive(probe, ACCOUNTS, Env=["FOR=snapshots"]))
    snapshot = debian.call("POST", f"/v1/sandboxes/{debian.create(image='pinned')}/snapshot")["id"]
    debian.delete_all()
    wait_until(lambda: snapshot in complaint(debian.sandlot, "image", "rm", "pinned"), "only it is left")
    debian.call("DELETE", f"/v1/snapshots/{snapshot}")
    succeed(debian.sandlot, "image", "rm", "pinned")

    debian.call("POST", "/v1/volumes", {"name": "data"})
    sandbox = debian.create(image="debian", volumes=[{"volume": "data", "path": "/srv/data"}])
    debian.sh(
        sandbox, "install -dm700 -o7 /own; rm -r /usr/bin/yes /etc/apt; mkdir /etc/apt; touch /srv/data/a"
    )
    fork = debian.call("POST", f"/v1/sandboxes/{sandbox}/fork")["id"]
    assert debian.sh(fork, "stat -c %u:%a /own; ls /etc/apt; which yes || echo gone") == "7:700\ngone\n"


def test_a_pause_holds_other_users_processes_and_a_rollback_restores_the_system(debian):
    sandbox = debian.create(image="debian")
    debian.sh(sandbox, "install -dm777 out; rm /usr/bin/yes")
    snapshot = debian.act(sandbox, "snapshot")["id"]
    ticks = debian.state_dir / "sandboxes" / sandbox / "workspace/out/ticks"
    ticker = "su -s /bin/sh nobody -c 'while sleep 0.01; do echo >>out/ticks; done'"
    debian.run(sandbox, command=f"rm /usr/bin/tac; {ticker}", background=True)
    wait_until(ticks.exists, "it ticks")
    debian.act(sandbox, "pause")
    count = ticks.stat().st_size
    time.sleep(0.2)
    assert ticks.stat().st_size == count
    debian.act(sandbox, "rollback", snapshot=snapshot)
    assert debian.sh(sandbox, "ls out; command -v yes tac") == "/usr/bin/tac\n"


def test_a_snapshot_fits_its_image_by_any_name_and_no_other(roots_server):
    snapshot = roots_server.act(roots_server.create(image="debian"), "snapshot")["id"]
    for image, status in [("debian:latest", 200), (None, 409)]:
        path = f"/v1/sandboxes/{roots_server.create(image=image)}/rollback"
        assert roots_server.request("POST", path, {"snapshot": snapshot}).status == status


def test_root_inside_is_nobody_outside_and_keeps_the_walls(debian):
    sandbox = debian.create(image="debian")
    canary = debian.sandlot.file("canary", "mine")
    sleeper = host.Sleeper()
    debian.sh(sandbox, f"{sleeper.command} & setpriv --reuid 7 {sleeper.command} &")
    outer_ids = {host.status_of(pid)["Uid"][0] for pid in sleeper.wait_started(2)}
    assert len(outer_ids) == 2 and "0" not in outer_ids

    status = dict(
        line.split(":\t")
        for line in debian.sh(sandbox, "grep -E 'Cap|NoNew|Seccomp:' /proc/self/status").splitlines()
    )
    assert [int(status[name], 16) for name in ("CapEff", "CapBnd", "CapInh", "NoNewPrivs", "Seccomp")] == [
        0xFB,
        0xFB,
        0,
        1,
        2,
    ]
    attempts = [
        f"cat {canary}",
        "mount -t tmpfs none /mnt",
        "unshare --user true",
        "mknod /null c 1 3",
        "touch /run/sandlot/guest",
        "echo / >/run/sandlot/writable",
        "chmod 600 /dev/null",
        "hostname other; hostname | grep other",
        "cat /proc/1/environ",
        "prlimit --pid 1 --nofile=0",
        "ulimit -x 9",
        "echo 9 >/proc/sys/user/max_user_namespaces",
    ]
    assert (
        debian.sh(
            sandbox, "".join(f"({each}) 2>/dev/null && echo '{each}'\n" for each in attempts) + "kill -9 1"
        )
        == ""
    )
    assert debian.sh(sandbox, "echo alive") == "alive\n"


@pytest.mark.backends("default", "podman")
def test_limits_hold_whoever_root_becomes(roots_server):
    sandbox = roots_server.create(image="debian", disk_mb=16, memory_mb=64)
    sleeper = host.Sleeper()
    escape = f"setpriv --reuid 7 setsid {sleeper.command} & wait"
    assert roots_server.run(sandbox, command=escape, timeout=1)["outcome"] == "timeout"
    sleeper.wait_gone()
    assert (
        roots_server.run(sandbox, code="import os; os.setuid(7); b'x' * (256 << 20)")["outcome"] == "memory"
    )
    fill = "for n in $(seq 8); do head -c 8M /dev/zero >/usr/$n; done; sleep 30"
    assert roots_server.run(sandbox, command=fill, timeout=60)["limit"] == "disk"

    forks = """if True:
        import os, signal
        for count in range(200):
            try:
                if not os.fork():
                    os.setuid(1 + count)
                    signal.pause()
            except OSError:
                break
        print(count)"""
    flags = "--image", "debian", "--cgroups", "off", "--processes", "10"
    assert int(roots_server.sandlot.run(forks, *flags)["stdout"]) < 100


def test_the_images_python_is_kept_ready_and_holds_cells(roots_server):
    code = """import os; status = open('/proc/self/status').read()
print(os.getuid(), os.path.exists('/var/lib/dpkg'), 'CapEff:\\t00000000000000fb' in status)"""

    def ran_warm():
        result = roots_server.run(code=code, image="debian")
        assert output_of(result) == "0 True True\n"
        return result["attempts"][-1]["method"] == "warm"

    wait_until(ran_warm, "a run is warm", 60)
    assert roots_server.run(code="1 / 0", image="debian")["error"]["name"] == "ZeroDivisionError"
    sandbox = roots_server.create(image="debian")
    roots_server.run(sandbox, code="n = 6", context="default")
    assert roots_server.run(sandbox, code="n * 7", context="default")["value"] == "42"
    roots_server.call("PUT", f"/v1/sandboxes/{sandbox}/files", b"put", path="~/file")
    assert roots_server.sh(sandbox, "cat /root/file") == "put"


@pytest.mark.backends("default", "podman")
def test_a_batch_mixes_images_with_the_hosts_system(roots_server):
    code = "import os; print(os.getuid())"
    lines = "".join(
        json.dumps({"code": code, "image": image}) + "\n" for image in ("debian", None, "absent", "debian")
    )
    results = [
        json.loads(line) for line in roots_server.sandlot.cli("batch", "-", input=lines).stdout.splitlines()
    ]
    assert [result.get("stdout") for result in results] == ["0\n", "1000\n", "", "0\n"]
    assert "no image" in json.dumps(results[2])


def test_a_missing_shell_or_python_is_named_until_it_is_installed(roots_server, probe):
    user = roots_server.sandlot
    import_image(user, "bare", probe)
    assert "has no python3" in complaint(user, "run", "--image", "bare", "-c", "1")
    assert "has no sh" in complaint(user, "exec", "--image", "bare", "-c", "true")
    sandbox = roots_server.create(image="bare")
    roots_server.call("PUT", f"/v1/sandboxes/{sandbox}/files", b"data", path="a/b")
    assert roots_server.request("GET", f"/v1/sandboxes/{sandbox}/files", path="a/b").body == b"data"

    program = roots_server.request("GET", f"/v1/sandboxes/{sandbox}/files", path="/bin/probe").body
    for name, request in [("sh", {"command": "true"}), ("python3", {"code": "1"})]:
        roots_server.call(
            "PUT", f"/v1/sandboxes/{sandbox}/files", program, path=f"/usr/bin/{name}", mode="755"
        )
        assert output_of(roots_server.run(sandbox, **request)).startswith("0:0\n")


def test_the_images_user_and_environment_are_honoured(debian, probe):
    user = debian.sandlot
    env = ["PATH=/opt/bin:/bin", "COLOUR=red", "SIZE=small", "http_proxy=http://left.over"]
    import_image(user, "app", oci_archive(probe, ACCOUNTS, User="app", Env=env))
    lines = succeed(
        user, "exec", "--image", "app", "-e", "SIZE=large", "--", "probe", "/srv/app/note", "/secret"
    ).splitlines()
    assert (lines[0], lines[-1]) == ("1234:55", "the user's")
    assert {"PATH=/opt/bin:/bin", "COLOUR=red", "SIZE=large", "HOME=/srv/app", "USER=app"} <= set(lines)
    assert "http_proxy=http://127.0.0.1:47100" in lines
    for given, ids in [
        ("app:staff", "1234:50"),
        ("1000770000", "1000770000:0"),
        ("65535:65535", "65535:65535"),
    ]:
        import_image(user, "app", oci_archive(probe, ACCOUNTS, User=given))
        shown = succeed(user, "exec", "--image", "app", "--", "probe", "/proc/self/status")
        assert shown.startswith(ids + "\n") and "CapEff:\t0000000000000000" in shown


def test_the_workspace_begins_as_the_images_unless_it_is_the_hosts(debian, probe):
    user = debian.sandlot
    shipped = layer(entry("workspace/src/a", "shipped"), entry("workspace/.links"))
    import_image(user, "project", oci_archive(probe, shipped, User="5"))
    sandbox = debian.create(image="project")
    assert debian.request("GET", f"/v1/sandboxes/{sandbox}/files", path="src/a").body == b"shipped"
    debian.call("PUT", f"/v1/sandboxes/{sandbox}/files", b"new", path="b")
    mine = user.folder("mine")
    assert "shipped" not in succeed(user, "exec", "--image", "project", "-w", mine, "--", "probe", "src/a")
    assert not list(mine.iterdir())


APP = layer(
    entry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1234:55::/srv/app:/bin/sh\n"),
    entry("etc/group", "root:x:0:\nstaff:x:50:other,app\nmain:x:55:\nvideo:x:44:app\nnot:x:45:apple\n"),
    entry("shared", "for staff\n", gid=50, mode=0o640),
    folder("app", uid=1234, gid=55),
    *(entry(f"app/{name}", name, uid=1234, gid=55) for name in ("changed", "removed", "untouched")),
    folder("tmp", mode=0o1777),
    entry("tmp/seed", "seeded\n", uid=1234, mode=0o600),
)


def test_workdir_groups_and_tmp_are_the_images(roots_server):
    server, user = roots_server, roots_server.sandlot
    import_image(
        user, "app", oci_archive(images.debian_root().read_bytes(), APP, WorkingDir="/app", User="app")
    )
    sandbox = server.create(image="app")
    assert server.sh(sandbox, "pwd; id -G; cat /shared /tmp/seed") == "/app\n55 44 50\nfor staff\nseeded\n"
    result = server.run(sandbox, command="cat given >made; echo >>changed; rm removed", files={"given": "in"})
    changes = {file["path"]: file["change"] for file in result["files"]}
    assert changes == {"changed": "modified", "made": "created", "removed": "removed"}
    assert result["files_dir"] == "/app"
    server.sh(sandbox, "echo kept >/tmp/new")
    copy = server.create(snapshot=server.act(sandbox, "snapshot")["id"])
    server.act(sandbox, "stop")
    server.act(sandbox, "start")
    for each in (sandbox, copy):
        assert server.sh(each, "cat made /tmp/new") == "inkept\n"
    assert server.sh(server.create(image="app", workdir="/workspace"), "pwd") == "/workspace\n"

    shown = user.folder("shown")
    once = "cp /tmp/seed once; touch shown/file"
    succeed(
        user, "exec", "--image", "app", "--mount", f"{shown}:/app/shown:rw", "--output", "out", "-c", once
    )
    address = {"SANDLOT_URL": server.url, "SANDLOT_API_KEY": server.key}
    succeed(user, "exec", "--sandbox", sandbox, "--output", "out", "-c", "cp /tmp/seed live", env=address)
    assert {path.name: path.read_text() for path in (user.home / "out").iterdir()} == dict.fromkeys(
        ("once", "live"), "seeded\n"
    )
    assert succeed(user, "exec", "--image", "app", "-w", shown, "--", "pwd") == "/workspace\n"
    with pointed_at(server):
        assert Sandbox.create("app").commands.run("pwd").stdout == "/app\n"
    server.delete_all()


@pytest.fixture
def in_workdir(roots_server):
    """A sandbox that starts in its image's WORKDIR, /app."""
    archive = oci_archive(images.debian_root().read_bytes(), APP, WorkingDir="/app", User="app")
    import_image(roots_server.sandlot, "app", archive)
    yield roots_server.create(image="app")
    roots_server.delete_all()


def test_a_misplaced_expected_file_is_found_in_the_images_workdir(roots_server, in_workdir):
    command = "echo old >/tmp/report; sleep 0.1; mkdir out; echo new >out/report"
    result = roots_server.run(in_workdir, command=command, expect=["report"])
    assert "there is one at `/app/out/report`" in result["hint"]


@pytest.mark.parametrize("cwd", ["/app", "/workspace"])
def test_a_saved_script_is_removed_when_a_sandbox_with_a_workdir_stops(roots_server, in_workdir, cwd):
    code = 'test -f "$0" && touch /tmp/started && sleep 60'
    roots_server.run(in_workdir, code=code, language="bash", cwd=cwd, background=True)
    wait_until(lambda: "started" in roots_server.sh(in_workdir, "ls /tmp"), "the script starts")
    assert "main.sh" in roots_server.sh(in_workdir, "ls", cwd=cwd)
    roots_server.act(in_workdir, "stop")
    roots_server.act(in_workdir, "start")
    assert "main.sh" not in roots_server.sh(in_workdir, "ls", cwd=cwd)


def test_mcp_starts_in_the_images_workdir_and_says_so(sandlot):
    import_image(sandlot, "app", oci_archive(APP, WorkingDir="/app", User="app"))
    with over_stdio(sandlot, "--image", "app") as agent:
        assert "Workspace: /app\n" in agent.ok("sandbox_status")
        assert "untouched" in agent.ok("list_dir")


def test_an_image_looks_as_it_does_under_podman(open_sandlot, probe):
    def seen(output):
        lines = output.splitlines()
        groups = {
            group for line in lines if line.startswith(("Gid:", "Groups:")) for group in line.split()[1:]
        }
        return groups, [line for line in lines if "=" not in line and ":\t" not in line]

    command = ["probe", "/proc/self/status", "/shared", "/tmp/seed", "untouched", "../changed"]
    with open_sandlot(unused_uid()) as user, images.subordinate_ids(user), contextlib.ExitStack() as stack:
        user.env |= images.podman_settings(user)
        # Rootless Podman leaves a process behind, to hold its user namespace.
        stack.callback(user.outside, "podman", "system", "migrate")
        for name, workdir in [("app", "/app"), ("app:video", "/app/missing")]:
            path = user.file("app.tar", oci_archive(probe, APP, User=name, WorkingDir=workdir))
            import_image(user, "app", path)
            flags = ["--detach", "--log-driver=passthrough", "--network=none"]
            theirs = user.outside("podman", "run", *flags, f"oci-archive:{path}", *command)
            assert theirs.returncode == 0, theirs.stderr
            assert seen(succeed(user, "exec", "--image", "app", "--", *command)) == seen(theirs.stdout)


def test_a_host_folder_gets_its_owners_files(debian):
    project = debian.sandlot.folder("project")
    succeed(debian.sandlot, "exec", "--image", "debian", "--workspace", project, "--", "touch", "made")
    assert (project / "made").stat().st_uid == debian.sandlot.uid


def test_without_subordinate_ids_the_images_user_owns_everything(open_sandlot, probe):
    with open_sandlot(unused_uid()) as user:
        for given, ids in [("app", "1234:55"), ("", "0:0")]:
            import_image(user, "app", oci_archive(probe, ACCOUNTS, User=given))
            shown = succeed(user, "exec", "--image", "app", "--", "probe", "/srv/app/note", "/secret")
            assert shown.startswith(ids + "\n") and shown.endswith("the user's\nroot's\n")


def test_mcp_works_on_an_image_and_keeps_what_it_installs(roots_server):
    user = roots_server.sandlot
    with over_stdio(user, "--image", "debian") as agent:
        agent.sh("echo tools >/etc/kind")
        status = agent.ok("sandbox_status")
        assert (
            "Image: debian" in status
            and "debian:latest" in status
            and "Languages: python (default), bash\n" in status
        )
    with over_stdio(user, "--image", "debian") as agent:
        assert "tools" in agent.sh("cat /etc/kind")
    [kept] = user.state_dir.glob("sandboxes/mcp*")

    import_image(user, "brief", layer(entry("note")))
    with over_stdio(user, "--image", "brief") as agent:
        agent.ok("write_file", path="note", content="kept")
    wait_until(lambda: "--purge" in complaint(user, "image", "rm", "brief"), "its sandbox has ended")
    succeed(user, "image", "rm", "--purge", "brief")
    assert list(user.state_dir.glob("sandboxes/mcp*")) == [kept]


def test_an_image_is_a_template_for_e2b_and_gives_it_root(roots_server):
    with pointed_at(roots_server):
        with Sandbox.create("debian") as sandbox:
            sandbox.files.write("/etc/note", "by root", user="root")
            said = sandbox.commands.run("echo $(id -u) $PWD $(cat /etc/note)", user="root")
            assert said.stdout == "0 /home/user by root\n"
            assert sandbox.files.get_info("/etc/note").owner == "root"
            with pytest.raises(SandboxException, match="made as `root`"):
                sandbox.commands.run("true", user="user")
            snapshot = sandbox.create_snapshot().snapshot_id
        with Sandbox.create(snapshot) as copy:
            assert copy.run_code("open('/etc/note').read()").text == "by root"
        assert Sandbox.delete_snapshot(snapshot)
