"""Images for tests: archives made from plain descriptions, a real Debian, a registry, and subordinate ids."""

import contextlib
import ctypes
import gzip
import hashlib
import io
import json
import os
import platform
import re
import subprocess
import tarfile
from pathlib import Path

from support.program import ROOT, wait_until

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
FIRST_SUBORDINATE_ID = 1_500_000_000
CLONE_NEWNS = 0x20000

# `probe` prints its uid, its gid, its environment, and each file that it is given.
PROBE = r"""
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv, char **env) {
    printf("%d:%d\n", getuid(), getgid());
    for (; *env; env++) puts(*env);
    for (int i = 1, c; i < argc; i++)
        for (FILE *file = fopen(argv[i], "r"); file && (c = getc(file)) != EOF;) putchar(c);
}
"""


def entry(name, content=b"", kind=tarfile.REGTYPE, **fields):
    """One member of a layer. Keywords are TarInfo's: mode, uid, gid, linkname."""
    info = tarfile.TarInfo(name)
    data = content.encode() if isinstance(content, str) else content
    for field, value in {"type": kind, "size": len(data), "mode": 0o755, **fields}.items():
        setattr(info, field, value)
    return info, data


def folder(name, **fields):
    return entry(name, kind=tarfile.DIRTYPE, **fields)


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, kind=kind, linkname=str(target))


def layer(*entries):
    with io.BytesIO() as buffer:
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            for info, data in entries:
                tar.addfile(info, io.BytesIO(data))
        return buffer.getvalue()


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def oci_archive(*layers, compress=False, configuration=None, **config):
    """The bytes of an OCI archive. Keywords are of the image's settings, such as User and Env."""
    blobs = {}

    def describe(data, kind):
        blobs[digest_of(data)] = data
        return {
            "mediaType": f"application/vnd.oci.image.{kind}",
            "digest": digest_of(data),
            "size": len(data),
        }

    rootfs = {"type": "layers", "diff_ids": list(map(digest_of, layers))}
    whole = {"os": "linux", "architecture": ARCHITECTURE, "config": config, "rootfs": rootfs} | (
        configuration or {}
    )
    manifest = {
        "schemaVersion": 2,
        "config": describe(json.dumps(whole).encode(), "config.v1+json"),
        "layers": [
            describe(gzip.compress(data, 1), "layer.v1.tar+gzip")
            if compress
            else describe(data, "layer.v1.tar")
            for data in layers
        ],
    }
    index = {"schemaVersion": 2, "manifests": [describe(json.dumps(manifest).encode(), "manifest.v1+json")]}
    return layer(
        entry("oci-layout", '{"imageLayoutVersion": "1.0.0"}'),
        entry("index.json", json.dumps(index)),
        *(entry("blobs/" + digest.replace(":", "/"), data) for digest, data in blobs.items()),
    )


def debian_root():
    """The path of a tar of Debian with Python, made on first use. It is a layer, or an archive."""
    path = ROOT / "build/test-images/debian.tar"
    subprocess.run([ROOT / "scripts/test-image", path], check=True)
    return path


def probe_layer(scratch):
    """A layer with /bin/probe, and no shell or C library."""
    path = Path(scratch) / "probe"
    subprocess.run(["musl-gcc", "-static", "-s", "-xc", "-", "-o", path], input=PROBE.encode(), check=True)
    return layer(folder("bin"), entry("bin/probe", path.read_bytes()))


def import_image(sandlot, name, archive, *flags):
    """Imports bytes or a path into `sandlot`'s state directory, and returns the image's id."""
    path = sandlot.file("image.tar", archive if isinstance(archive, bytes) else archive.read_bytes())
    done = sandlot.cli("image", "import", "--name", name, path, *flags, timeout=300)
    path.unlink()
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def podman_settings(sandlot):
    """Variables that keep Podman's store and records in `sandlot`'s home, and ask nothing of systemd."""
    place = sandlot.folder("podman")
    storage = f'[storage]\ndriver = "vfs"\ngraphroot = "{place}/store"\nrunroot = "{place}/run"\n'
    engine = f"""[engine]
        runtime = "runc"
        cgroup_manager = "cgroupfs"
        events_logger = "none"
        lock_type = "file"
        tmp_dir = "{place}/tmp"
        [network]
        network_config_dir = "{place}/networks"
        """
    return {
        "CONTAINERS_STORAGE_CONF": str(sandlot.file("podman/storage.conf", storage)),
        "CONTAINERS_CONF": str(sandlot.file("podman/containers.conf", engine)),
        "XDG_RUNTIME_DIR": str(place),
    }


class Registry:
    """Debian's docker-registry on a free loopback port, without TLS: pull from it with --insecure."""

    def __init__(self, scratch):
        self.scratch = Path(scratch)
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.scratch / "blobs")}},
            "http": {"addr": "127.0.0.1:0"},
        }
        (self.scratch / "registry.yml").write_text(json.dumps(settings))
        log = self.scratch / "registry.log"
        with log.open("w") as output:
            command = ["docker-registry", "serve", self.scratch / "registry.yml"]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        found = wait_until(
            lambda: re.search(r"listening on ([0-9.:]+)", log.read_text()), "the registry listens", 60
        )
        self.address = found[1]

    def push(self, name, archive):
        """Returns the reference to pull it by."""
        (self.scratch / "pushed.tar").write_bytes(archive)
        reference = f"{self.address}/{name}"
        command = [
            "skopeo",
            "copy",
            "--dest-tls-verify=false",
            "oci-archive:pushed.tar",
            f"docker://{reference}",
        ]
        subprocess.run(command, cwd=self.scratch, check=True, capture_output=True)
        return reference

    def close(self):
        with self.process:
            self.process.kill()


@contextlib.contextmanager
def subordinate_ids(sandlot):
    """Gives an ordinary user an account and a range, in a mount namespace that its commands enter."""
    uid = sandlot.uid
    ids = f"tester:{FIRST_SUBORDINATE_ID}:65536\n"
    account = f"tester:x:{uid}:{uid}::{sandlot.home}:/bin/sh\n"
    files = {"subuid": ids, "subgid": ids, "passwd": Path("/etc/passwd").read_text() + account}
    for name, text in files.items():
        (sandlot.home.parent / name).write_text(text)
    script = 'for name; do mount --bind "$0/$name" "/etc/$name"; done; echo; exec cat'
    command = ["unshare", "--mount", "sh", "-ec", script, sandlot.home.parent, *files]
    setns = ctypes.CDLL(None).setns
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()

        def enter():
            cwd = os.getcwd()
            assert setns(os.open(f"/proc/{holder.pid}/ns/mnt", os.O_RDONLY), CLONE_NEWNS) == 0
            os.chdir(cwd)
            os.setgroups([])
            os.setgid(uid)
            os.setuid(uid)

        sandlot._identity = {"preexec_fn": enter}
        yield sandlot
