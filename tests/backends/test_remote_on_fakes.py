"""The e2b and daytona back ends, against fakes of those services that share no code with Sandlot."""

import contextlib
import ctypes
import hashlib
import json
import os
import subprocess
import threading
import time

import pytest

from support.fake_hosted_services import KEY, SANDBOX_ADDRESS, SERVICE_ADDRESS, FakeService
from support.faulty_proxy import SERVICES, attempts_of, remote_settings
from support.mcp_clients import RawMcpClient, tool_call
from support.program import TIMEOUT_SECONDS, output_of, wait_until
from support.sandbox_client import Box, Context

CLONE_NEWNET = 0x40000000


@pytest.fixture
def service(sandlot):
    with contextlib.closing(FakeService(sandlot.folder("service"))) as running:
        yield running


@pytest.fixture
def start_frontend(service, start_server):
    def start(backends, *flags):
        return start_server(
            "--backends", backends, "--pool", "0", *flags, env=remote_settings(service.url, KEY)
        )

    return start


def run_on(backends, service, sandlot, command, *flags):
    return sandlot.sh(command, "--backends", backends, *flags, env=remote_settings(service.url, KEY))


@pytest.mark.parametrize("name", SERVICES)
def test_every_driver_runs_with_only_bash_and_python(name, service, sandlot):
    raw_client = RawMcpClient(sandlot, env=remote_settings(service.url, KEY) | {"SANDLOT_BACKENDS": name})

    def told(tool, **arguments):
        result = raw_client.ask(tool_call(tool, **arguments))["result"]
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    assert "bash python3" in told("run_shell", command="echo -n far >page; cd /usr/bin; echo * python3")
    assert "42" in told("run_code", code="print(6 * 7)")
    assert "VERIFIED status=200" in told("serve", command="python -m http.server $PORT")
    assert "far" in told("fetch_url", url="http://localhost:47200/page")


def test_the_images_variables_are_kept_beneath_the_callers(service, start_frontend):
    service.variables = {"JAVA_HOME": "/opt/jdk", "MODE": "image", "https_proxy": "http://proxy.invalid"}
    box = Box(start_frontend("e2b"))
    show = 'echo $E2B_SANDBOX $JAVA_HOME $MODE ${https_proxy%:*} "${LC_CTYPE-}" /run/sandlot/x'
    expected = "true /opt/jdk caller http://127.0.0.1  /run/sandlot/x\n"
    assert output_of(box.run(command=show, env={"MODE": "caller"})) == expected
    assert output_of(box.new_shell()(show, env={"MODE": "caller"})) == expected
    assert Context(box).value("import os; os.environ['MODE']") == "'image'"

    service.variables, service.files = {"BASH_ENV": "/etc/activate"}, {"/etc/activate": "active=yes"}
    assert output_of(box.client.run(command="true | true; echo $active")) == "yes\n"


def test_git_commits_as_the_user_else_the_image_else_sandlot_says(service, sandlot):
    service.programs = ["git"]
    commit = "git commit -q --allow-empty -m m; git log -1 --format=%ae;"
    script = f"set -e; git init -q; {commit} git config --global user.email me@example.invalid; {commit}"
    local = output_of(sandlot.sh(script))
    assert output_of(run_on("e2b", service, sandlot, script)) == local
    service.files = {"/etc/gitconfig": "[user]\nemail = image@example.invalid\n"}
    assert output_of(run_on("e2b", service, sandlot, script)) == "image@example.invalid\nme@example.invalid\n"


def test_a_failed_driver_falls_back_to_the_images_python(service, start_frontend):
    sabotage = {"/tmp/sitecustomize.py": "import os, sys\nif '.sandlot/' in str(sys.argv): os._exit(70)"}
    result = start_frontend("e2b").run(code="print(1)", files=sabotage, env={"PYTHONPATH": "/tmp"})
    assert (output_of(result), attempts_of(result)[-1]) == ("1\n", ("e2b", "shell", "ok"))


def test_daytonas_log_stays_small_whatever_passes(service, start_frontend):
    box = Box(start_frontend("daytona"))
    [theirs] = service.sandboxes
    bulk = """
import hashlib, os, sys
data = os.urandom(5 << 20)
open("large", "wb").write(data)
sys.stderr.buffer.write(data)
print(hashlib.sha256(data).hexdigest(), end="")
"""
    result = box.run(code=bulk, timeout=60)
    assert hashlib.sha256(box.request("GET", "/files", path="large").body).hexdigest() == output_of(result)
    assert result["stderr_bytes"] == 5 << 20
    assert theirs.log.stat().st_size < 1 << 20

    # Small messages do go by the log, which gives back the space of those that have been read.
    python = Context(box)
    for _ in range(60):
        assert python.ok("print('x' * 5000)")["stdout_bytes"] == 5001
    assert theirs.log.stat().st_blocks * 512 < 256 << 10
    assert sum(path.stat().st_size for path in theirs.path("/run/code").rglob("*")) < 2 << 20


def test_daytona_says_why_the_remote_sandbox_did_not_start(service, sandlot):
    def spoil(handler, usual):
        os.chown(handler.sandbox.path("/workspace"), 0, 0)
        usual()

    service.faults["daytona_start"] = spoil
    assert "needs /workspace to be writable" in run_on("daytona", service, sandlot, "true")["hint"]


def test_a_daytona_create_that_outlasts_the_timeout_is_found_by_name(service, sandlot):
    def never_answer(handler, usual):
        handler.make_sandbox()
        handler.sandbox.state = "creating"
        handler.rfile.read()

    def finish_creating(handler, usual):
        usual()
        handler.sandbox.state = "started"

    service.faults = {"daytona_create": never_answer, "daytona_get": finish_creating}
    assert output_of(run_on("daytona", service, sandlot, "echo ran", "--remote-timeout", "2")) == "ran\n"
    assert [sandbox.state for sandbox in service.sandboxes] == ["destroyed"]


@pytest.mark.parametrize(
    ("name", "statuses", "backend"),
    [
        ("e2b", [502], "e2b"),
        ("e2b", [502] * 3, "native"),
        ("daytona", [502], "daytona"),
        ("daytona", [400], "native"),
    ],
)
def test_a_create_that_fails_late_leaves_no_sandbox(name, statuses, backend, service, sandlot):
    def fail_late(handler, usual):
        handler.body, body = b'{"metadata": {"created_by": "sandlot"}}', handler.body
        handler.make_sandbox()
        others.append(handler.sandbox)
        handler.body = body
        if not remaining:
            return usual()
        handler.make_sandbox()
        return handler.reply({"message": "failed"}, remaining.pop())

    others, remaining = [], list(statuses)
    service.faults[f"{name}_create"] = fail_late
    assert run_on(f"{name},native", service, sandlot, "true")["backend"] == backend
    assert service.living() == others


@pytest.mark.parametrize("cause", ["the plan's maximum", "failed renewals"])
def test_a_sandbox_that_the_service_will_end_moves_between_calls(cause, service, start_frontend):
    may_answer = threading.Event()

    def nearly_over(handler, usual):
        if handler.sandbox is service.sandboxes[0]:
            assert may_answer.wait(TIMEOUT_SECONDS)
            # With an end just past the margin, the later renewals decide whether the sandbox moves.
            handler.sandbox.ends = time.time() + (100 if "plan" in cause else 152)
            if "failed" in cause:
                service.faults["e2b_renew"] = lambda handler, _: handler.reply(status=500)
        usual()

    service.faults["e2b_get"] = nearly_over
    box = Box(start_frontend("e2b", "--remote-timeout", "60"))
    [first] = service.sandboxes
    Context(box).ok("x = 1")
    box.call("POST", "/processes", {"command": "python3 -c 'import signal; signal.pause()'"})
    waiting = (
        "import os, time\nopen('begun', 'w')\nwhile not os.path.exists('go'): time.sleep(0.02)\nprint(x)"
    )
    with contextlib.closing(Context(box).send(waiting, timeout=60)) as call:
        wait_until(first.path("/workspace/begun").exists, "the call is under way")
        may_answer.set()
        wait_until(lambda: service.calls.count("e2b_renew") >= (1 if "plan" in cause else 3), "it is renewed")
        assert output_of(box.run(command="echo beside")) == "beside\n"
        first.path("/workspace/go").touch()
        assert output_of(json.load(call.getresponse())) == "1\n"

    wait_until(lambda: first.state == "destroyed", "it is given up, with no call to prompt that")
    result = Context(box)("import os; print(sorted(os.listdir()))")
    assert (output_of(result), result["state"]) == ("['begun', 'go']\n", "lost")
    assert "was about to end" in result["notice"] and attempts_of(result) == [("e2b", "cold", "ok")]


def test_what_a_background_process_wrote_is_saved_before_the_service_ends_the_sandbox(
    service, start_frontend
):
    may_answer = threading.Event()

    def nearly_over(handler, usual):
        if handler.sandbox is service.sandboxes[0] and may_answer.wait(TIMEOUT_SECONDS):
            handler.sandbox.ends = time.time() + 100
        usual()

    service.faults["e2b_get"] = nearly_over
    box = Box(start_frontend("e2b", "--remote-timeout", "60"))
    [first] = service.sandboxes
    output_of(
        box.run(
            command="(until [ -e /tmp/go ]; do read -t 0.02 <> <(:); done; echo late >note; >/tmp/done) &"
        )
    )
    first.path("/tmp/go").touch()
    wait_until(first.path("/tmp/done").exists, "it has written")
    may_answer.set()
    wait_until(lambda: first.state == "destroyed", "it is given up")
    assert box.request("GET", "/files", path="note").body == b"late\n"


@pytest.fixture
def reachable_service(sandlot):
    """A fake service that its own sandboxes can reach. For that, the test enters a new network namespace."""
    libc = ctypes.CDLL(None)
    with open("/proc/self/ns/net") as before:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            subprocess.run(
                f"ip link set lo up; ip address add {SERVICE_ADDRESS} dev lo", shell=True, check=True
            )
            with contextlib.closing(FakeService(sandlot.folder("service"), SERVICE_ADDRESS)) as running:
                yield running
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


def test_no_code_reaches_daytona_until_its_block_holds(reachable_service, sandlot):
    service = reachable_service
    command = f'python3 -c "import socket; socket.create_connection({service.server_address}, 0.3)"'
    connections = []

    def block_late(connection, address):
        connections.append(address[0])
        if connections.count(SANDBOX_ADDRESS) == 5:
            subprocess.run(["ip", "route", "add", "blackhole", SANDBOX_ADDRESS], check=True)
        return True

    service.verify_request = block_late
    assert "timed out" in run_on("daytona", service, sandlot, command, "--network", "none")["stderr"]


def test_no_code_reaches_daytona_if_its_block_fails(reachable_service, sandlot):
    result = run_on("daytona,native", reachable_service, sandlot, "true", "--remote-timeout", "3")
    assert attempts_of(result) == [("daytona", "create", "unavailable"), ("native", "cold", "ok")]
    assert "did not block the sandbox's network" in result["attempts"][0]["detail"]
    assert "daytona_input" not in reachable_service.calls and not reachable_service.living()


def test_a_daytona_on_loopback_has_to_confirm_its_block(service, sandlot):
    service.faults["daytona_block"] = lambda handler, _: handler.reply({"message": "iptables failed"}, 500)
    assert run_on("daytona,native", service, sandlot, "true")["backend"] == "native"
    assert "upload" not in service.calls and not service.living()


def test_an_upload_to_a_folder_that_does_not_follow_is_not_undone(service, start_frontend):
    box = Box(start_frontend("daytona"), workdir="/home/user")
    paths = [".local/bin/tool", ".cache/model", "__pycache__/only.pyc"]
    for path in paths:
        box.call("PUT", "/files", path.encode() + b"\n", path=path)
    for _ in range(2):
        assert output_of(box.run(command="for path; do echo $(<$path); done", argv=paths)).split() == paths
    assert not list(box.client.state_dir.glob("**/output.log")), "Daytona's own files stay there"


@pytest.mark.parametrize(
    ("padding", "limit"),
    [([0] * 100_000, "100000 values"), ("x" * (1 << 20), "1048576 bytes")],
    ids=["values", "bytes"],
)
def test_a_reply_past_a_limit_fails_the_call(service, sandlot, padding, limit):
    service.faults["e2b_create"] = lambda handler, _: handler.reply({"padding": padding}, 201)
    result = run_on("e2b", service, sandlot, "true")
    assert (result["outcome"], limit in json.dumps(result)) == ("unavailable", True), result


def test_code_is_saved_in_its_working_directory(service, sandlot):
    code = "import os; open(os.path.dirname(__file__) + '/out', 'w').write('x')"
    result = sandlot.run(code, "--backends", "e2b", env=remote_settings(service.url, KEY))
    assert (result["backend"], result["files"]) == ("e2b", [{"path": "out", "change": "created", "size": 1}])


def test_a_file_written_beside_unsaved_code_is_kept(service, sandlot):
    code = "import sys; open(getattr(sys, 'argv').pop() + '.log', 'w').write('x')"
    result = sandlot.run(code, "--backends", "e2b", env=remote_settings(service.url, KEY))
    assert result["files"] == [{"path": "main.py.log", "change": "created", "size": 1}], result
