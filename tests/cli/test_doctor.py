"""`sandlot doctor`, and what every command does on a host that cannot isolate a sandbox."""

import json

import pytest

from support.program import unused_uid

# Lowers the limit of a user namespace made for the test; the host's own setting is untouched.
WITHOUT_USER_NAMESPACES = [
    *("unshare", "--user", "--map-root-user", "sh", "-c"),
    'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --bounding-set=-all --inh-caps=-all "$@"',
    "sh",
]


@pytest.fixture
def ordinary(open_sandlot):
    with open_sandlot(unused_uid()) as instance:
        yield instance


def with_status(report, status):
    return [check for check in report["checks"] if check["status"] == status]


def test_working_host(any_user):
    done = any_user.cli("doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (0, True)
    for check in report["checks"]:
        assert check.keys() == {"group", "name", "status", "detail", "remedy"}
        assert check["status"] in ("ok", "weak", "missing")
    assert all(check["remedy"] for check in with_status(report, "missing"))
    working = " ".join(check["name"].lower() for check in report["checks"] if check["status"] != "missing")
    wanted = "namespace seccomp memory cpu process disk python javascript typescript bash cpp native"
    assert [word for word in wanted.split() if word not in working] == []


def test_text_names_every_check(sandlot):
    text = sandlot.cli("doctor").stdout
    assert [check for check in sandlot.result("doctor")["checks"] if check["name"] not in text] == []


def test_limits_without_cgroups_are_called_weak(ordinary):
    weak = with_status(ordinary.result("doctor"), "weak")
    assert any("memory" in check["name"].lower() for check in weak), weak


def test_missing_language_is_reported_with_its_package(sandlot):
    report = json.loads(sandlot.cli_without("g++", "doctor", "--json").stdout)
    assert report["ok"]
    assert any("install g++" in check["remedy"] for check in with_status(report, "missing"))


def test_missing_installer_is_reported_with_its_package(sandlot):
    report = json.loads(sandlot.cli_without("npm", "doctor", "--json").stdout)
    remedies = {check["name"]: check["remedy"] for check in with_status(report, "missing")}
    assert (report["ok"], remedies["npm"], remedies.get("pip")) == (True, "sudo apt install npm", None)


def test_blocked_user_namespaces_are_reported(ordinary):
    done = ordinary.outside(*WITHOUT_USER_NAMESPACES, ordinary.program, "doctor", "--json")
    report = json.loads(done.stdout)
    assert done.returncode != 0
    assert not report["ok"]
    assert any("max_user_namespaces" in check["remedy"] for check in with_status(report, "missing"))


@pytest.mark.parametrize("subcommand", ["run", "exec", "batch"])
def test_code_never_runs_where_user_namespaces_are_blocked(ordinary, subcommand):
    mark = ordinary.home / "ran"
    args = {
        "run": ["-c", f"open('{mark}', 'w')"],
        "exec": ["--", "touch", mark],
        "batch": [ordinary.file("jobs.jsonl", json.dumps({"command": f"touch {mark}"}))],
    }[subcommand]
    done = ordinary.outside(*WITHOUT_USER_NAMESPACES, ordinary.program, subcommand, *args)
    assert (done.returncode, mark.exists()) == (125, False)
    assert "user namespace" in done.stdout + done.stderr
    assert "max_user_namespaces" in done.stdout + done.stderr


def test_wall_that_cannot_be_shown_to_hold_fails_the_check(sandlot):
    done = sandlot.cli_without("wc", "doctor", "--json")
    report = json.loads(done.stdout)
    assert "namespaces" in [check["name"] for check in with_status(report, "missing")]
    assert (done.returncode, report["ok"]) == (1, False)
