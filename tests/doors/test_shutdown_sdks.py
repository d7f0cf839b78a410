"""What each official client reports when the server's shutdown cuts a run short."""

import concurrent.futures

import daytona
import pytest
from e2b_code_interpreter import Sandbox

from support.daytona_sdk import daytona_pointed_at
from support.e2b_sdk import pointed_at
from support.host_processes import Sleeper
from support.mcp_clients import LEGACY, MODERN, over_http, text_of
from support.program import TIMEOUT_SECONDS

BLAME = "Sandlot was shut down during the run"


@pytest.fixture
def stopping(start_server):
    return start_server("--shutdown-grace", "0")


@pytest.fixture
def sleeper():
    return Sleeper()


def results_at_shutdown(server, sleeper, **calls):
    """Each call starts `sleeper`. Returns, by its name, what it returned or raised."""
    with concurrent.futures.ThreadPoolExecutor(len(calls)) as pool:
        futures = {name: pool.submit(call) for name, call in calls.items()}
        sleeper.wait_started(len(calls))
        assert server.stop() == 0
        return {
            name: str(future.exception(TIMEOUT_SECONDS) or future.result())
            for name, future in futures.items()
        }


def without_blame(told):
    return {name: text for name, text in told.items() if BLAME not in text}


def test_e2b(stopping, sleeper):
    with pointed_at(stopping):
        sandbox = Sandbox.create()
        told = results_at_shutdown(
            stopping,
            sleeper,
            command=lambda: sandbox.commands.run(sleeper.command),
            without_timeout=lambda: sandbox.commands.run(sleeper.command, timeout=0),
            cell=lambda: sandbox.run_code(f"import os; os.system({sleeper.command!r})").error.value,
        )
    assert not without_blame(told)


def test_daytona(stopping, sleeper):
    code = f"import os; os.system({sleeper.command!r})"
    with daytona_pointed_at(stopping):
        sandbox = daytona.Daytona().create()
        sandbox.process.create_session("one")
        terminal = sandbox.process.create_pty_session("two")
        terminal.send_input(sleeper.command + "\n")
        told = results_at_shutdown(
            stopping,
            sleeper,
            command=lambda: sandbox.process.exec(sleeper.command),
            code=lambda: sandbox.process.code_run(code),
            cell=lambda: sandbox.code_interpreter.run_code(code),
            session=lambda: sandbox.process.execute_session_command(
                "one", daytona.SessionExecuteRequest(command=sleeper.command)
            ),
            terminal=lambda: terminal.wait().error,
        )
    assert not without_blame(told)


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_mcp(stopping, sleeper, era):
    with over_http(stopping, era) as agent:
        agent.tools()
        call = agent.start("sandbox_exec", command=f"echo begun; {sleeper.command}")
        sleeper.wait_started()
        assert stopping.stop() == 0
        result = call.result(TIMEOUT_SECONDS)
    assert result.is_error
    assert BLAME in text_of(result)
    assert "begun" in text_of(result)
