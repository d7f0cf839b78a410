"""A result's hint suggests what its caller can use: a flag at the command line, a field in the API."""

import pytest

REFUSED = "curl -sf https://api.example.invalid"
CASES = [
    ("sleep 30", 0.2, "raise it with --timeout", "raise it with --timeout", "the `timeout` field"),
    (REFUSED, 30, "pass --allow api.example.invalid", "create --allow api.example.invalid", "`allow` field"),
    ("python3 -c 'raise MemoryError'", 30, "with --memory", "create --memory", "`memory_mb` field"),
]


@pytest.mark.parametrize(("command", "timeout", "flag", "flag_of_create", "field"), CASES)
def test_each_door_has_its_own_advice(sandlot, box, command, timeout, flag, flag_of_create, field):
    local = sandlot.sh(command, "--timeout", timeout)["hint"]
    assert flag in local and "field" not in local

    server = {"SANDLOT_URL": box.client.url, "SANDLOT_API_KEY": box.client.key}
    remote = sandlot.sh(command, "--timeout", timeout, "--sandbox", box.id, env=server)["hint"]
    assert flag_of_create in remote and "field" not in remote

    for run in (box.run, box.client.run, box.new_shell()):
        hint = run(command=command, timeout=timeout)["hint"]
        assert field in hint and "--" not in hint
