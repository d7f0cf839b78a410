"""Fixtures that give tests the real program and real servers. Their methods are in `support`."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.program import BUILD, Sandlot, unused_uid  # noqa: E402
from support.sandbox_client import Box  # noqa: E402
from support.server import Server  # noqa: E402

# The programs under test would inherit what a shell's background job or nohup ignores.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@contextlib.contextmanager
def public_folder():
    # /tmp may be held in memory, where a sandbox's files would count against its memory limit.
    folder = Path(tempfile.mkdtemp(prefix="test-sandlot-", dir="/var/tmp"))
    folder.chmod(0o755)
    yield folder
    # A launcher may still be removing its own files here, so entries can vanish under rm.
    subprocess.run(["rm", "-rf", "--one-file-system", folder], capture_output=True)


@pytest.fixture(scope="session")
def program():
    """A copy of the built programs that any user can execute, which the checkout may not allow."""
    assert (BUILD / "sandlot").is_file(), f"{BUILD}/sandlot is not built: run make"
    with public_folder() as folder:
        for path in [BUILD / "sandlot", *BUILD.glob("sandlot-*")]:
            if path.is_file() and os.access(path, os.X_OK):
                Path(shutil.copy(path, folder)).chmod(0o755)
        yield folder / "sandlot"


def pytest_generate_tests(metafunc):
    """Runs a test that is marked `backends` once on each back end that the mark names."""
    if mark := metafunc.definition.get_closest_marker("backends"):
        cases = [
            pytest.param(None, id=name)
            if name == "default"
            else pytest.param(name, marks=pytest.mark.container)
            for name in mark.args
        ]
        metafunc.parametrize("container_backend", cases, indirect=True)


@pytest.fixture(scope="session")
def container_backend(request):
    """The back end that a `backends` mark chose, or None. A change of it restarts the shared servers."""
    return getattr(request, "param", None)


@pytest.fixture(scope="session")
def open_sandlot(program, container_backend):
    """For fixtures of any scope: `with open_sandlot() as sandlot`, or `open_sandlot(uid)`."""

    @contextlib.contextmanager
    def opener(uid=None, backend=container_backend):
        assert uid is None or os.getuid() == 0, "becoming another user takes root: run make test"
        with (
            public_folder() as folder,
            contextlib.closing(Sandlot(program, folder, uid, backend)) as instance,
        ):
            yield instance

    return opener


@pytest.fixture
def sandlot(open_sandlot):
    with open_sandlot() as instance:
        yield instance


@pytest.fixture(params=["root", "ordinary"])
def any_user(request, open_sandlot):
    """Runs the test as root, then as an ordinary user with no subuid range."""
    with open_sandlot(0 if request.param == "root" else unused_uid()) as instance:
        yield instance


@pytest.fixture(scope="session")
def shared_server(open_sandlot, container_backend):
    # Containers are slow to start, so few are pooled. By default, slots turn off at a second key.
    flags = ("--pool", "1") if container_backend else ("--slots", "on")
    with open_sandlot() as instance, contextlib.closing(Server(instance, *flags)) as running:
        yield running


@pytest.fixture
def server(shared_server):
    """A shared server, which no test may stop. A test's sandboxes are deleted after it."""
    yield shared_server
    shared_server.delete_all()


@pytest.fixture
def box(server):
    """A new sandbox on the shared server."""
    return Box(server)


@pytest.fixture
def start_server(open_sandlot):
    """`start_server(*flags, uid=None, env=None)` gives a server of the test's own, to restart or kill."""
    with contextlib.ExitStack() as stack:

        def start(*flags, uid=None, **options):
            instance = stack.enter_context(open_sandlot(uid))
            return stack.enter_context(contextlib.closing(Server(instance, *flags, **options)))

        yield start


@pytest.fixture(params=["root", "ordinary"])
def any_user_server(request, start_server):
    """Runs the test with a server of its own started by root, then by an ordinary user."""
    return start_server(uid=0 if request.param == "root" else unused_uid())


@pytest.fixture(scope="module", params=["root", "ordinary"])
def any_user_module_server(request, open_sandlot):
    """Like `any_user_server`, but shared by a module's tests. Only root's server has cgroups."""
    uid = 0 if request.param == "root" else unused_uid()
    with open_sandlot(uid) as instance, contextlib.closing(Server(instance)) as running:
        yield running


def fail_if_skipped(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a test may not be skipped or expected to fail: {report.longrepr}"
        vars(report).pop("wasxfail", None)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    fail_if_skipped((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    fail_if_skipped((yield).get_result())
