"""A real Kubernetes control plane on loopback: etcd, the API server and the controllers. It has no node."""

import contextlib
import json
import socket
import subprocess

from support.program import ROOT, TIMEOUT_SECONDS, wait_until

TOOLS = ROOT / "build/kubernetes/bin"
CHART = ROOT / "packaging/helm/sandlot"
CONTROLLERS = "statefulset,job,disruption,serviceaccount"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


class ControlPlane(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        assert (TOOLS / "kube-apiserver").exists(), f"{TOOLS} is missing: run make test-all"
        self.folder = folder
        self.env = {"HOME": str(folder), "KUBECONFIG": str(folder / "config")}

    def _start(self, program, *flags):
        with (self.folder / f"{program}.log").open("w") as log:
            child = subprocess.Popen(
                [TOOLS / program, *flags], cwd=self.folder, env=self.env, stdout=log, stderr=log
            )
        self.enter_context(child)
        self.callback(child.kill)
        return child

    def _write_credentials(self, port):
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "key"], check=True, capture_output=True)
        (self.folder / "tokens").write_text("secret,admin,1,system:masters\n")
        address = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "certs/apiserver.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": address}],
            "users": [{"name": "test", "user": {"token": "secret"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "config").write_text(json.dumps(config))

    def start(self):
        client_port, peer_port, port = free_ports(3)
        etcd, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
        self._write_credentials(port)
        self._start(
            "etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        server = self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--cert-dir=certs",
            "--token-auth-file=tokens",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
            "--service-account-issuer=test",
            "--allow-privileged",
        )

        def is_ready():
            assert server.poll() is None, (self.folder / "kube-apiserver.log").read_text()[-2000:]
            return self.attempt("kubectl", "get", "--raw=/readyz").returncode == 0

        wait_until(is_ready, "the API server is ready", 3 * TIMEOUT_SECONDS)
        flags = [
            "--kubeconfig=config",
            "--secure-port=0",
            "--leader-elect=false",
            f"--controllers={CONTROLLERS}",
        ]
        self._start("kube-controller-manager", *flags)
        return self

    def attempt(self, tool, *args):
        command = [TOOLS / tool, *args]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)

    def deploy(self, release, *values):
        """Installs or upgrades the chart. A warning from the API server fails the test."""
        settings = [f"--set={value}" for value in ("image.repository=sandlot", *values)]
        done = self.attempt("helm", "upgrade", "--install", release, CHART, *settings)
        assert (done.returncode, done.stderr) == (0, "")

    def get(self, kind, release):
        done = self.attempt(
            "kubectl", "get", kind, f"--selector=app.kubernetes.io/instance={release}", "-ojson"
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["items"]

    def wait_for_pods(self, release, count):
        def pods():
            return found if len(found := self.get("pods", release)) == count else None

        return wait_until(pods, f"{release} has {count} pods", TIMEOUT_SECONDS)
