"""Code sent as text behaves as though it were saved in its working directory."""

import os

import pytest

from support.program import output_of, wait_until

COPY_NEIGHBOUR = {
    "python": "from pathlib import Path\nhere = Path(__file__).parent\n"
    "(here / 'out').write_text((here / 'in').read_text())",
    "javascript": "require('fs').copyFileSync(__dirname + '/in', __dirname + '/out')",
    "module": "import fs from 'fs'\n"
    "fs.copyFileSync(new URL('in', import.meta.url), new URL('out', import.meta.url))",
    "typescript": "const here: string = __dirname; require('fs').copyFileSync(here + '/in', here + '/out')",
    "bash": 'cd "$(dirname "$0")" && cp in "$(dirname "${BASH_SOURCE[0]}")/out"',
    "c": '#include <libgen.h>\n#include <unistd.h>\n#include "x.h"\n'
    'int main(void) { char self[] = __FILE__; return chdir(dirname(self)) || link(IN, "out"); }',
}


@pytest.mark.parametrize("kind", COPY_NEIGHBOUR)
def test_code_reads_and_writes_beside_its_own_file(any_user_module_server, kind):
    result = any_user_module_server.run(
        code=COPY_NEIGHBOUR[kind],
        language="javascript" if kind == "module" else kind,
        cwd="sub",
        files={"sub/in": "abc", "sub/x.h": '#define IN "in"'},
    )
    output_of(result)
    assert result["files"] == [{"path": "sub/out", "change": "created", "size": 3}]


def test_the_command_line_keeps_that_output_and_not_the_script(any_user):
    code = "import os; open(os.path.dirname(__file__) + '/out', 'w').write('x')"
    result = any_user.run(code, "--output", "kept")
    assert (result["attempts"][0]["method"], os.listdir(any_user.home / "kept")) == ("cold", ["out"])


def test_flask_finds_its_templates(server):
    code = (
        "import flask\nwith flask.Flask(__name__).app_context(): print(flask.render_template('a.html', n=7))"
    )
    result = server.run(code=code, files={"templates/a.html": "n={{ n }}"})
    assert (output_of(result), result["attempts"][0]["method"]) == ("n=7\n", "warm")


def test_the_file_is_real_so_children_can_start_from_it(server):
    code = """import multiprocessing, os
def where(): return os.path.basename(__file__)
if __name__ == "__main__": print(multiprocessing.get_context("spawn").Pool(1).apply(where))"""
    assert output_of(server.run(code=code, filename="job.py")) == "job.py\n"


def test_a_file_of_the_same_name_is_untouched_and_not_quoted(server):
    sandbox = server.create()
    result = server.run(sandbox, code="import main\nraise OSError(__file__)", files={"main.py": "mine = 1"})
    assert 'File "/workspace/main_2.py", line 2' in result["error"]["traceback"]
    assert "    raise OSError(__file__)\n" in result["error"]["traceback"]
    assert (result["files"], server.sh(sandbox, "ls -I __pycache__ -A; cat main.py")) == (
        [],
        "main.py\nmine = 1",
    )


def test_what_the_code_writes_under_its_own_name_is_kept(server):
    result = server.run(code="open(__file__, 'w').write('new')")
    assert result["files"] == [{"path": "main.py", "change": "created", "size": 3}]


def test_other_code_finds_the_working_directory_empty(server):
    code = "import logging, os\nlogging.getLogger(__name__)\nif __name__ == '__main__': print(os.listdir())"
    assert output_of(server.run(code=code)) == "[]\n"
    assert output_of(server.run(code="ls -A | awk '{print $0}'", language="bash")) == ""


def test_commonjs_runs_in_a_project_of_es_modules(server):
    code = "console.log(require('path').basename(__dirname), require.main === module)"
    result = server.run(code=code, language="javascript", files={"package.json": '{"type": "module"}'})
    assert output_of(result) == "workspace true\n"


@pytest.mark.parametrize("language", ["javascript", "typescript"])
def test_an_es_module_knows_that_it_is_the_main_one(server, language):
    code = "import 'fs'; console.log(import.meta.main, import.meta.url.endsWith(process.argv[1]))"
    assert output_of(server.run(code=code, language=language)) == "true true\n"


def test_a_folder_that_is_missing_or_read_only_is_left_so(server):
    sandbox = server.create()
    assert output_of(server.run(sandbox, code="print(bool(__file__))", cwd="/usr")) == "True\n"
    reply = server.request("POST", f"/v1/sandboxes/{sandbox}/run", {"code": "__file__", "cwd": "none"})
    assert (reply.status, server.sh(sandbox, "ls -A")) == (400, "")


def test_a_shared_script_saved_with_crlf_still_finds_its_folder(sandlot):
    script = sandlot.file("work/bin/go.sh", 'dirname "$0"\r\n')
    assert output_of(sandlot.result("run", "--workspace", "work", script)) == "/workspace/bin\n"
    assert os.listdir(script.parent) == ["go.sh"]


def test_the_file_goes_when_its_run_is_cut_short(server):
    sandbox = server.create()
    code = "import time; print(__file__); time.sleep(30)"
    assert server.run(sandbox, code=code, timeout=0.2)["files"] == []
    server.run(sandbox, code=code, background=True)
    wait_until(lambda: server.sh(sandbox, "ls -A") == "main.py\n", "the script is saved")
    server.act(sandbox, "stop")
    server.act(sandbox, "start")
    assert server.sh(sandbox, "ls -A") == ""


ASKS_THROUGH_A_MODULE = {
    "python": (
        "import helper",
        {"helper.py": "import sys; open(sys.argv[0].rpartition('/')[0] + '/out', 'w').write('x')"},
    ),
    "javascript": (
        "require('./helper')",
        {"helper.js": "require('fs').writeFileSync(require('path').dirname(process.argv[1]) + '/out', 'x')"},
    ),
    "bash": (". ./helper.sh", {"helper.sh": 'printf x >"$(dirname "$0")/out"'}),
}


@pytest.mark.parametrize("language", ASKS_THROUGH_A_MODULE)
def test_what_a_module_writes_beside_the_main_script_is_kept(any_user_module_server, language):
    server = any_user_module_server
    sandbox = server.create()
    code, files = ASKS_THROUGH_A_MODULE[language]
    for name in "out", "out_2":
        result = server.run(sandbox, code=code, language=language, files=files)
        output_of(result)
        assert result["files"] == [{"path": name, "change": "created", "size": 1}]
        assert f"moved to /workspace/{name}." in result["notice"]
    assert server.sh(sandbox, "ls /run/code | grep -c '^[0-9]'") == "1\n"


def test_what_cannot_be_moved_from_beside_the_script_stays_and_is_named(server):
    sandbox = server.create()
    code = "import sys; open(getattr(sys, 'argv').pop() + '.log', 'w').write('x')"
    assert "not all could be moved" in server.run(sandbox, code=code, cwd="/usr")["notice"]
    assert server.sh(sandbox, "cat /run/code/*/main.py.log") == "x"
