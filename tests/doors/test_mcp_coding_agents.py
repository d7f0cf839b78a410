"""How our MCP tools and their results reach the model through the real Claude Code and Codex."""

import base64

import pytest

from support.coding_agents import CLIENTS, converse

PLOT = "import numpy, matplotlib.pyplot as p; p.plot(numpy.sin(numpy.linspace(0, 9, 1000))); print('drawn')"
CALLS = {
    "plot": ("run_code", {"code": PLOT}),
    "failed plot": ("execute_code_sandbox", {"code": f"{PLOT}; import zz_absent"}),
    "long failure": ("run_shell", {"command": "seq 99999 | tee long.txt; seq 99999 >&2; exit 3"}),
    "long file": ("read_file", {"path": "long.txt"}),
    "pipeline": ("run_shell", {"command": "python3 -c 'assert False' 2>&1 | tail -1"}),
    "timeout": ("run_shell", {"command": "echo partial; sleep 100", "timeout": 1}),
    "checkpoint": ("checkpoint", {}),
    "own checkpoint": ("checkpoint", {"own_files_only": True}),
    "rollback": ("rollback", {}),
}


@pytest.fixture(scope="module", params=CLIENTS)
def conversation(request, open_sandlot):
    with open_sandlot() as sandlot:
        flags = ["--workspace", sandlot.folder("project")]
        tools, results = converse(sandlot, request.param, list(CALLS.values()), *flags)
    return {"tools": tools} | dict(zip(CALLS, results, strict=True))


def test_only_tools_that_work_are_offered(conversation):
    assert "run_code" in conversation["tools"] and "shell_agent" not in conversation["tools"]


def test_a_plot_is_a_few_words_and_an_image(conversation):
    text, [image] = conversation["plot"]
    assert "STDOUT:\ndrawn\n" in text and "Verification: VERIFIED exit=0" in text
    assert len(text) < 1000
    assert base64.b64decode(image).startswith(b"\x89PNG")


def test_a_failure_keeps_its_hint_and_its_image(conversation):
    text, images = conversation["failed plot"]
    assert "pip install zz_absent" in text and "Verification: UNVERIFIED" in text
    assert len(images) == 1


def test_the_verdict_outlasts_the_clients_own_cut(conversation):
    text = conversation["long failure"].text
    assert "Full output: /tmp/sandlot-output/" in text and "Verification: UNVERIFIED exit=3" in text


def test_a_page_of_a_file_says_where_to_go_on(conversation):
    assert "go on with offset=65536" in conversation["long file"].text


def test_a_failure_that_a_pipe_hides_is_not_verified(conversation):
    assert "UNVERIFIED exit=0 (stage 1 of the last pipeline" in conversation["pipeline"].text


def test_a_timeout_comes_with_its_output_and_advice_for_a_model(conversation):
    text = conversation["timeout"].text
    assert "partial\n" in text and "`background: true`" in text and "--timeout" not in text


def test_the_model_learns_that_the_users_folder_is_not_protected(conversation):
    assert "nothing was saved" in conversation["checkpoint"].text
    assert (
        "/workspace is a real folder of the user's, and was NOT saved" in conversation["own checkpoint"].text
    )
    assert "was NOT rolled back" in conversation["rollback"].text
