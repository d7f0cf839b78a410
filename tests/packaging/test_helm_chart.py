"""The Helm chart on a real API server. With no kubelet, the tests start what its pods describe."""

import base64
import contextlib
import re

import pytest

from support.kubernetes import CHART, ControlPlane, free_ports
from support.program import json_lines, output_of, parse_lines
from support.server import Server


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as plane:
        yield plane.start()


def variables_of(pod, secrets=None):
    """The container's variables, as a kubelet on loopback would resolve them."""
    fields = {f"metadata.labels['{name}']": value for name, value in pod["metadata"]["labels"].items()}
    fields["status.podIP"] = "127.0.0.1"
    variables = {}
    for entry in pod["spec"]["containers"][0]["env"]:
        match entry.get("valueFrom"):
            case {"fieldRef": {"fieldPath": path}}:
                value = fields[path]
            case {"secretKeyRef": {"key": key}}:
                value = base64.b64decode(secrets[key]).decode()
            case _:
                value = re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], entry["value"])
        variables[entry["name"]] = value
    return variables


def test_the_chart_passes_lint_and_has_the_programs_version(kubernetes, sandlot):
    done = kubernetes.attempt("helm", "lint", "--strict", "--set=image.repository=sandlot", CHART)
    assert done.returncode == 0, done.stdout
    assert (
        f"appVersion: {sandlot.cli('--version').stdout.split()[-1]}\n" in (CHART / "Chart.yaml").read_text()
    )
    assert "set image.repository" in kubernetes.attempt("helm", "template", CHART).stderr
    moved = kubernetes.attempt(
        "helm", "template", "--set=image.repository=a,settings.listen=0.0.0.0:80", CHART
    )
    assert "must keep port 7420" in moved.stderr


def test_servers_are_unprivileged_and_scale_without_a_restart_or_a_new_key(kubernetes):
    kubernetes.deploy("sandlot")
    pods = kubernetes.wait_for_pods("sandlot", 3)
    walls = pods[0]["spec"]["containers"][0]["securityContext"]
    assert pods[0]["spec"]["hostUsers"] is False and walls["procMount"] == "Unmasked"
    assert walls["runAsNonRoot"] and walls["capabilities"] == {"drop": ["ALL"]} and "privileged" not in walls
    assert len(kubernetes.get("persistentvolumeclaims", "sandlot")) == 3
    selecting = kubernetes.get("services,poddisruptionbudgets", "sandlot")
    assert len(selecting) == 3
    for selector in (each["spec"]["selector"] for each in selecting):
        assert selector.get("matchLabels", selector).items() <= pods[0]["metadata"]["labels"].items()

    [secret] = kubernetes.get("secrets", "sandlot")
    kubernetes.deploy("sandlot", "replicas=4", "draining=1")
    pods = kubernetes.wait_for_pods("sandlot", 4)
    assert len({pod["metadata"]["labels"]["controller-revision-hash"] for pod in pods}) == 1
    assert kubernetes.get("secrets", "sandlot")[0]["data"] == secret["data"]
    names = [
        f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}.default.svc.cluster.local." for pod in pods
    ]
    assert kubernetes.get("configmaps", "sandlot")[0]["data"]["servers"].splitlines() == [
        f"{number} {name}:7421{' draining' * (number == 3)}" for number, name in enumerate(names)
    ]


def test_a_server_starts_with_what_its_pod_gives_it(kubernetes, sandlot):
    kubernetes.deploy(
        "one",
        "replicas=1",
        "privileged=true",
        "settings.max-sandboxes=7",
        "allowedHosts={a.test}",
        "settings.allowed-hosts={c.test}",
        "settings.history=null",
    )
    [pod] = kubernetes.wait_for_pods("one", 1)
    variables = variables_of(pod, kubernetes.get("secrets", "one")[0]["data"])
    assert re.fullmatch("e2b_[0-9a-f]{40}", variables["SANDLOT_API_KEY"])
    listing = kubernetes.get("configmaps", "one")[0]["data"]["servers"]
    variables |= {
        "SANDLOT_CLUSTER": str(sandlot.file("servers", listing)),
        "SANDLOT_CLUSTER_LISTEN": variables["SANDLOT_CLUSTER_LISTEN"].replace("7421", str(free_ports(1)[0])),
        "SANDLOT_STATE_DIR": str(sandlot.state_dir / "state"),
    }
    with contextlib.closing(Server(sandlot, env=variables)) as server:
        assert server.call("GET", "/v1/servers")["items"][0]["capacity"] == 7
        probe = pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"]
        for host, status in {
            "one-sandlot.default:7420": 200,
            "a.test": 200,
            "c.test": 200,
            "b.test": 403,
        }.items():
            assert server.client(None).request("GET", probe, None, {"Host": host}).status == status


def test_the_shards_of_a_job_run_each_request_once(kubernetes, sandlot):
    kubernetes.deploy(
        "sums", "batch.claim=data", "batch.shards=3", "batch.input=my jobs.jsonl", "settings.disk=8M"
    )
    sandlot.file(
        "my jobs.jsonl", json_lines({"id": n, "command": f"echo {n} $(ulimit -f)"} for n in range(7))
    )
    for pod in kubernetes.wait_for_pods("sums", 3):
        [container] = pod["spec"]["containers"]
        local = {"PATH": f"{sandlot.program.parent}:/usr/bin", "SANDLOT_STATE_DIR": str(sandlot.state_dir)}
        done = sandlot.outside(*container["command"], *container["args"], env=variables_of(pod) | local)
        assert done.returncode == 0, done.stderr
    results = [
        each for path in (sandlot.home / "results").iterdir() for each in parse_lines(path.read_text())
    ]
    assert sorted((each["id"], output_of(each)) for each in results) == [(n, f"{n} 8192\n") for n in range(7)]
    assert kubernetes.get("statefulsets,services,secrets", "sums") == []
