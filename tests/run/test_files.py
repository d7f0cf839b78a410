"""Files going in and out: the workspace, mounts, `--output`, `--expect` and the list of changes."""

import pytest

from support.program import PYTHON, output_of

AWKWARD_NAME = "売上 #2 100%+é.csv"


def changes(result):
    return {entry["path"]: entry["change"] for entry in result["files"]}


def test_new_files_are_listed_with_their_sizes(any_user):
    result = any_user.sh(f"mkdir -p a/b; printf 123 >'a/b/{AWKWARD_NAME}'; echo x >/tmp/x; echo x >~/x")
    assert result["files"] == [{"path": f"a/b/{AWKWARD_NAME}", "change": "created", "size": 3}]


@pytest.mark.backends("default", "podman")
def test_workspace_changes_reach_the_host_and_the_result(any_user):
    for name in ("same", "edited", "gone"):
        any_user.file(f"work/{name}", "old")
    work = any_user.home / "work"
    result = any_user.sh("cat same; printf new >edited; rm gone; printf new >made", "--workspace", work)
    assert output_of(result) == "old"
    assert changes(result) == {"edited": "modified", "gone": "removed", "made": "created"}
    assert {p.name: p.read_text() for p in work.iterdir()} == {"same": "old", "edited": "new", "made": "new"}
    assert (work / "made").stat().st_uid == any_user.uid


def test_list_of_changes_is_bounded(sandlot):
    result = sandlot.sh("seq 12000 | xargs touch")
    assert (result["outcome"], result["files_truncated"]) == ("ok", True)
    assert 0 < len(result["files"]) < 12000


def test_outputs_beside_a_large_folder_are_listed(any_user):
    data = any_user.folder("work/data")
    for number in range(25_000):
        (data / str(number)).touch()
    any_user.file("work/data/gone", "")
    result = any_user.sh("touch out{0..9} data/new; rm data/gone", "--workspace", "work")
    made = dict.fromkeys([*(f"out{n}" for n in range(10)), "data/new"], "created")
    assert (changes(result), result["files_truncated"]) == (made | {"data/gone": "removed"}, False)


def test_outputs_are_listed_past_the_memory_kept_for_paths(server):
    deep = "/".join(["d" * 250] * 15)
    sandbox = server.create()
    server.sh(sandbox, f"mkdir -p {deep}; cd {deep}; seq 10000 | xargs touch; sleep 0.02", timeout=50)
    result = server.run(sandbox, command=f"touch out; cd {deep}; for n in {{1..40}}; do echo >$n; done")
    assert changes(result) == {"out": "created"} | {f"{deep}/{n}": "modified" for n in range(1, 41)}
    assert result["files_truncated"]


def test_one_folder_does_not_crowd_the_others_out_of_the_list(sandlot):
    result = sandlot.sh("mkdir -p a z/z; touch {1..300} a/{1..900} z/z/plot.png z/{1..10}")
    assert (len(result["files"]), result["files_truncated"]) == (200, True)
    assert changes(result).keys() >= {"z/z/plot.png", *(f"z/{n}" for n in range(1, 11))}


def test_a_change_that_keeps_the_size_and_the_time_is_listed(server):
    sandbox = server.create()
    server.sh(sandbox, "echo 1 >f; echo 1 >g; touch -d 2020-01-01 f; sleep 0.02")
    result = server.run(sandbox, command="echo 2 >f; touch -d 2020-01-01 f; ln g h")
    assert changes(result) == {"f": "modified", "h": "created"}


def test_odd_files_do_not_break_the_result(any_user):
    result = any_user.sh(r"mkfifo pipe; ln -s . loop; mkdir shut; chmod 0 shut; touch $'\xff' plain")
    assert result["outcome"] == "ok"
    assert changes(result)["plain"] == "created"


def test_script_in_the_workspace_imports_its_neighbours(sandlot):
    sandlot.file("work/app/helper.py", "ANSWER = 42")
    script = sandlot.file("work/app/main.py", "import helper; print(helper.ANSWER, __file__)")
    result = sandlot.result("run", "--workspace", "work", script)
    assert output_of(result) == "42 /workspace/app/main.py\n"


def test_cwd_drops_a_leading_workspace(sandlot):
    sandlot.folder("work/sub")
    assert output_of(sandlot.sh("pwd", "--workspace", "work", "--cwd", "workspace/sub")) == "/workspace/sub\n"


@pytest.mark.backends("default", "podman")
def test_mounts(any_user):
    source = any_user.file("in/data.txt", "data")
    target = any_user.folder("out")
    mounts = ["--mount", "in:/data/in", "--mount", f"{source}:/one.txt", "--mount", f"{target}:/out:rw"]
    output_of(any_user.sh("cat /data/in/data.txt /one.txt >/out/both", *mounts))
    assert (target / "both").read_text() == "datadata"
    assert (target / "both").stat().st_uid == any_user.uid


def test_output_keeps_new_files_exactly(any_user):
    code = (
        f"import os; os.mkdir('d'); open('d/{AWKWARD_NAME}', 'wb').write(bytes(range(256))); open('0', 'w')"
    )
    output_of(any_user.run(code, "--output", "kept"))
    assert (any_user.home / "kept/d" / AWKWARD_NAME).read_bytes() == bytes(range(256))
    assert (any_user.home / "kept/0").read_bytes() == b""


def test_output_keeps_more_files_than_the_result_lists(sandlot):
    output_of(sandlot.sh("seq 3000 | xargs touch", "--output", "kept"))
    assert len(list((sandlot.home / "kept").iterdir())) == 3000


def test_output_keeps_a_moved_folder_and_names_the_links_that_it_leaves(sandlot):
    for name in ("work/draft/a", "work/untouched"):
        sandlot.file(name, "x")
    done = sandlot.cli("exec", "--workspace", "work", "--output", "kept", "-c", "mv draft final")
    kept = sandlot.home / "kept"
    assert (done.returncode, sorted(kept.rglob("*"))) == (0, [kept / "final", kept / "final/a"])
    assert "not kept: 1 symbolic link" in sandlot.cli("exec", "--output", "kept", "-c", "ln -s /a b").stderr


def test_output_is_kept_after_a_timeout(sandlot):
    assert sandlot.sh("echo half >part; sleep 30", "--timeout", "1", "--output", "kept")["limit"] == "time"
    assert (sandlot.home / "kept/part").read_text() == "half\n"


def test_unusable_output_folder_is_refused_before_the_run(sandlot):
    done = sandlot.cli("exec", "--output", sandlot.file("taken", "mine"), "-c", "echo ran | tee x")
    assert (done.returncode, done.stdout) == (125, "")
    assert "taken" in done.stderr


@pytest.mark.parametrize(
    ("text", "outcome", "missing"),
    [
        ("echo x >a; echo x >b", "ok", []),
        ("echo x >a", "missing_output", ["b"]),
        ("echo x >a; touch b", "missing_output", ["b"]),
    ],
)
def test_expected_files_must_exist_and_hold_something(sandlot, text, outcome, missing):
    result = sandlot.sh(text, "--expect", "/workspace/a", "--expect", "b")
    assert (result["outcome"], result["exit_code"], result["missing"]) == (outcome, 0, missing)


def test_failure_outranks_a_missing_file(sandlot):
    assert sandlot.sh("exit 4", "--expect", "a")["outcome"] == "error"


def test_python_option_uses_a_venv_read_only(any_user):
    assert any_user.outside(PYTHON, "-m", "venv", "--without-pip", "venv").returncode == 0
    [site] = any_user.home.glob("venv/lib/*/site-packages")
    module = any_user.file(site / "only_here.py", "ANSWER = 42")
    code = "import only_here; print(only_here.ANSWER); open(only_here.__file__, 'w')"
    result = any_user.run(code, "--python", "venv/bin/python")
    assert (result["outcome"], result["stdout"]) == ("error", "42\n")
    assert module.read_text() == "ANSWER = 42"


def test_output_leaves_a_file_mounted_in_the_workspace_alone(any_user):
    data = any_user.file("data.csv", "precious")
    output_of(any_user.sh("cp data.csv copy.csv", "--mount", "data.csv:data.csv", "--output", "."))
    assert data.read_text() == (any_user.home / "copy.csv").read_text() == "precious"


@pytest.mark.parametrize("shut", ["d", "."])
def test_output_keeps_what_is_in_a_shut_folder_or_says_so(any_user, shut):
    done = any_user.cli("exec", "--output", "kept", "-c", f"mkdir d; echo x >d/f; chmod 0 {shut}")
    if any_user.uid == 0:
        assert (done.returncode, (any_user.home / "kept/d/f").read_text()) == (0, "x\n")
    else:
        assert (done.returncode, "Permission denied" in done.stderr) == (125, True)


def test_expected_folder_must_hold_something(sandlot):
    result = sandlot.sh("mkdir empty full; touch full/.a", "--expect", "empty", "--expect", "full")
    assert (result["outcome"], result["missing"]) == ("missing_output", ["empty"])


def test_python_option_takes_a_name_on_the_path(sandlot):
    assert sandlot.outside(PYTHON, "-m", "venv", "--without-pip", "venv").returncode == 0
    env = {"PATH": f"{sandlot.home}/venv/bin:/usr/bin"}
    result = sandlot.run("import sys; print(sys.prefix)", "--python", "python", env=env)
    assert output_of(result) == f"{sandlot.home}/venv\n"


@pytest.mark.parametrize("shut", ["d", "."])
def test_file_in_a_shut_folder_is_not_called_removed(any_user, shut):
    [result] = any_user.batch([{"command": f"chmod 0 {shut}", "files": {"d/f": "x"}}])
    assert (result["files"], result["files_truncated"]) == ([], any_user.uid != 0)
