"""`sandlot image`: importing, pulling and building images, refusing bad ones, and removing them."""

import contextlib
import gzip
import http.server
import io
import json
import os
import re
import signal
import stat
import tarfile
import threading
from pathlib import Path

import pytest

from support import images
from support.cli_client import complaint, connect, succeed
from support.images import entry, folder, import_image, layer, link, oci_archive
from support.program import output_of, unused_uid, wait_until


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return images.probe_layer(tmp_path_factory.mktemp("probe"))


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with contextlib.closing(images.Registry(tmp_path_factory.mktemp("registry"))) as running:
        yield running


def listed(sandlot):
    return {
        name: image
        for image in json.loads(succeed(sandlot, "image", "ls", "--json"))
        for name in image["names"]
    }


def root_of(sandlot, image_id):
    return sandlot.state_dir / "images" / image_id.removeprefix("sha256:") / "root"


def read_note(sandlot, name):
    return succeed(sandlot, "exec", "--image", name, "--", "probe", "/note").splitlines()[-1]


def refusal(sandlot, archive, *flags, **options):
    path = sandlot.file("bad.tar", archive)
    message = complaint(sandlot, "image", "import", "--name", "bad", path, *flags, **options)
    assert not listed(sandlot)
    assert not [*sandlot.state_dir.glob("scratch/*"), *sandlot.state_dir.glob("images/*")]
    return message


def test_an_image_is_pulled_once_and_goes_with_its_last_name(any_user, registry, probe):
    reference = registry.push(
        f"team/app:{any_user.uid}", oci_archive(probe, layer(entry("note", "one")), compress=True)
    )
    assert "HTTP" in complaint(any_user, "image", "pull", reference)
    assert "unknown" in complaint(any_user, "image", "pull", "--insecure", reference + "0")
    image_id = succeed(any_user, "image", "pull", "--insecure", reference).strip()
    unpacked = root_of(any_user, image_id).stat().st_ino
    for flags in ([], ["--name", "docker.io/library/short"]):
        assert (
            succeed(any_user, "image", "pull", "--insecure", *flags, "docker://" + reference).strip()
            == image_id
        )
    assert root_of(any_user, image_id).stat().st_ino == unpacked
    assert set(listed(any_user)) == {reference, "short:latest"}
    assert image_id[7:19] in succeed(any_user, "image", "ls")
    assert [read_note(any_user, name) for name in (reference, "short", image_id, image_id[7:19])] == [
        "one"
    ] * 4

    succeed(any_user, "image", "rm", reference)
    assert read_note(any_user, "short") == "one"
    succeed(any_user, "image", "rm", "short")
    assert not root_of(any_user, image_id).exists()
    assert "sandlot image pull" in complaint(any_user, "exec", "--image", "short", "--", "probe")
    assert "no image" in complaint(any_user, "image", "rm", "short")


def test_each_kind_of_archive_is_told_by_its_content(sandlot, probe):
    oci = sandlot.file("a:b.oci", oci_archive(probe, layer(entry("note", "layered"))))
    sandlot.file("in.tar", oci.read_bytes())
    for target in ("docker-archive:docker.tar:saved/app:1", "oci:layout"):
        assert sandlot.outside("skopeo", "copy", "oci-archive:in.tar", target).returncode == 0
    sandlot.file("docker.tgz", gzip.compress((sandlot.home / "docker.tar").read_bytes()))

    succeed(sandlot, "image", "import", "docker.tgz")
    assert read_note(sandlot, "saved/app:1") == "layered"
    assert "--name" in complaint(sandlot, "image", "import", oci)
    for name, path in [("archive", oci), ("layout", "layout")]:
        succeed(sandlot, "image", "import", "--name", name, path)
        assert read_note(sandlot, name) == "layered"
    import_image(sandlot, "root", gzip.compress(probe))
    assert succeed(sandlot, "exec", "--image", "root", "--", "probe").startswith("0:0\n")


def test_layers_replace_and_hide_what_lies_below(sandlot):
    below = layer(
        *(
            entry(name, "old")
            for name in (
                "gone",
                "tree/deep/file",
                "opaque/old",
                "opaque/both/old",
                "was-file",
                "was-folder/x",
            )
        ),
        folder("usr/lib"),
        link("lib", "usr/lib"),
        entry("twin", "same"),
    )
    above = layer(
        *(
            entry(name, "new")
            for name in ("opaque/early", "opaque/both/new", "opaque/.wh..wh..opq", "opaque/late")
        ),
        *(
            entry(name, "new")
            for name in (".wh.gone", ".wh.tree", "was-folder", "lib/through", "kept", ".wh.kept", "売上")
        ),
        folder("was-file"),
        link("other", "twin", tarfile.LNKTYPE),
    )
    root = root_of(sandlot, import_image(sandlot, "layers", oci_archive(below, above)))
    assert sorted(str(path.relative_to(root / "opaque")) for path in (root / "opaque").rglob("*")) == [
        "both",
        "both/new",
        "early",
        "late",
    ]
    assert not [name for name in ("gone", "tree", ".wh.gone") if (root / name).exists()]
    assert [(root / name).read_text() for name in ("was-folder", "usr/lib/through", "kept", "売上")] == [
        "new"
    ] * 4
    assert (root / "was-file").is_dir()
    assert (root / "other").samefile(root / "twin")


def test_nothing_in_a_layer_reaches_outside(any_user, probe):
    outside = any_user.folder("outside")
    canary = any_user.file("outside/canary", "mine")
    before = canary.stat()
    climb = "../" * 20 + str(outside)
    for bad in [
        [entry(f"{climb}/canary", "theirs")],
        [link("twin", f"{climb}/canary", tarfile.LNKTYPE)],
        [entry("a/.wh...")],
    ]:
        assert "leads out" in refusal(any_user, oci_archive(layer(*bad)))
    for bad in [
        [link("door", outside), entry("door/canary", "theirs")],
        [link("twin", canary, tarfile.LNKTYPE)],
        [link("door", climb), link("twin", "door/canary", tarfile.LNKTYPE)],
        [link("etc", outside)],
    ]:
        assert "image" in refusal(any_user, oci_archive(layer(*bad)))

    tricks = layer(
        folder(str(outside)),
        link("absolute", outside),
        link("relative", climb),
        link("file", canary),
        *(link(place, outside) for place in ("proc", "tmp", "workspace", "run", "etc/hosts")),
        entry("absolute/planted"),
        entry("disk", kind=tarfile.BLKTYPE, devmajor=8),
        entry("setuid", mode=0o6755),
    )
    more = layer(
        entry("relative/.wh.canary"),
        entry("absolute/.wh..wh..opq"),
        entry("file", "theirs"),
        entry("relative/new"),
    )
    root = root_of(any_user, import_image(any_user, "tricks", oci_archive(probe, tricks, more)))
    assert "mine" not in succeed(
        any_user, "exec", "--image", "tricks", "--", "probe", canary, "/absolute/canary"
    )
    assert (list(outside.iterdir()), canary.read_text()) == ([canary], "mine")
    assert (canary.stat().st_ctime_ns, canary.stat().st_nlink) == (before.st_ctime_ns, 1)
    assert (root / str(outside)[1:] / "new").exists()
    assert not (root / "disk").exists()
    assert stat.S_IMODE((root / "setuid").stat().st_mode) == 0o755
    assert 0 not in {path.lstat().st_uid for path in root.rglob("*")}


def test_a_damaged_or_oversized_image_is_refused_and_leaves_nothing(sandlot):
    small = layer(entry("note", "x" * 5000))
    liar = {"rootfs": {"type": "layers", "diff_ids": [images.digest_of(b"another image's")]}}
    for archive, reason in [
        (b"not a tar" * 100, "not a whole tar"),
        (small[:2000], "cannot be read"),
        (oci_archive(small[:2000]), "cannot be read"),
        (oci_archive(small, configuration=liar), "not the one"),
        (oci_archive(small, configuration={"architecture": "s390x"}), "linux/s390x"),
        (oci_archive(small, User="stranger"), "stranger"),
        (oci_archive(layer(entry("d/" * 200 + "file"))), "deep"),
        (oci_archive(layer(entry("zeros", bytes(8 << 20))), compress=True), "--max-image-size"),
        (oci_archive(layer(*(entry(f"empty{n}") for n in range(2000))), compress=True), "--max-image-size"),
    ]:
        assert reason in refusal(sandlot, archive, "--max-image-size", "4M")
    for name in ("-x", "a b", "oci:/etc/", "../up"):
        assert "no image name" in complaint(sandlot, "image", "pull", "--", name)


def test_a_damaged_image_is_refused_when_sandlot_is_started_with_sigchld_ignored(sandlot):
    liar = {"rootfs": {"type": "layers", "diff_ids": [images.digest_of(b"another image's")]}}
    archive = oci_archive(layer(entry("note")), configuration=liar)
    message = refusal(sandlot, archive, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert "not the one" in message


class StallingRegistry(http.server.ThreadingHTTPServer):
    """It has one image, and sends only half of each layer until `release` is set."""

    def __init__(self, archive):
        super().__init__(("127.0.0.1", 0), StallingHandler)
        self.stalled, self.release = threading.Event(), threading.Event()
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            self.blobs = {member.name[-64:]: tar.extractfile(member).read() for member in tar}
        self.manifest = self.blobs[json.loads(self.blobs["index.json"])["manifests"][0]["digest"][-64:]]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


class StallingHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.blobs.get(self.path[-64:], self.server.manifest)
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
        self.end_headers()
        self.wfile.write(body[: len(body) // 2])
        if not body.startswith(b"{"):
            self.server.stalled.set()
            self.server.release.wait(60)
        with contextlib.suppress(OSError):
            self.wfile.write(body[len(body) // 2 :])


def test_an_interrupted_pull_leaves_nothing_usable(sandlot, probe):
    with StallingRegistry(oci_archive(probe)) as origin:
        reference = f"127.0.0.1:{origin.server_port}/slow"
        pulling = sandlot.popen("image", "pull", "--insecure", reference)
        assert origin.stalled.wait(60)
        pulling.kill()
        pulling.wait()
        assert not listed(sandlot)
        assert "no image" in complaint(sandlot, "exec", "--image", reference, "--", "probe")
        origin.release.set()
        succeed(sandlot, "image", "pull", "--insecure", reference)
        origin.shutdown()
    assert not list(sandlot.state_dir.glob("scratch/*"))
    assert succeed(sandlot, "exec", "--image", reference, "--", "probe")


def test_an_image_in_use_stays_and_a_sandbox_keeps_the_one_it_began_on(start_server, probe):
    server = start_server()
    local = server.sandlot
    first = import_image(local, "app", oci_archive(probe, layer(entry("note", "first"))))
    sandbox = server.create(image="app")
    assert "running on it" in complaint(local, "image", "rm", "app")
    server.call("POST", f"/v1/sandboxes/{sandbox}/stop")
    assert sandbox in complaint(local, "image", "rm", "app")
    assert server.request("PATCH", f"/v1/sandboxes/{sandbox}", {"image": "other"}).status == 400

    import_image(local, "app", oci_archive(probe, layer(entry("note", "second"))))
    server.restart()
    server.call("POST", f"/v1/sandboxes/{sandbox}/start")
    connect(local, server)
    assert succeed(local, "exec", "--sandbox", sandbox, "--", "probe", "/note").endswith("first")
    fresh = succeed(local, "create", "--image", "app").strip()
    assert succeed(local, "exec", "--sandbox", fresh, "--", "probe", "/note").endswith("second")

    # The pool now holds boxes on the image, but those do not count as using it.
    server.delete_all()
    del local.env["SANDLOT_URL"]
    wait_until(lambda: local.cli("image", "rm", first).returncode == 0, "the first image goes")
    wait_until(lambda: local.cli("image", "rm", "app").returncode == 0, "the second image goes")
    assert server.request("POST", "/v1/sandboxes", {"image": "app"}).status == 404
    assert server.request("POST", "/v1/run", {"image": "app", "command": "true"}).status == 404
    import_image(local, "app", oci_archive(probe, layer(entry("note", "second"))))
    again = server.create(image="app")
    assert succeed(connect(local, server), "exec", "--sandbox", again, "--", "probe", "/note").endswith(
        "second"
    )


def test_a_server_changes_images_only_as_its_operator_allows(server, start_server, sandlot, registry, probe):
    reference = registry.push("served", oci_archive(probe))
    changes = [
        ("POST", "/v1/images/pull", {"reference": reference, "insecure": True}),
        ("POST", "/v1/images/import?name=x", layer(entry("x"))),
        ("DELETE", "/v1/images/x", None),
        ("POST", "/v1/images/build", {"name": "x", "containerfile": "FROM scratch"}),
    ]
    assert [server.request(*change).status for change in changes] == [403] * 4

    puller = start_server("--image-rights", "pull")
    tenant = puller.new_tenant()
    assert [tenant.request(*change).status for change in changes] == [403] * 4
    assert "--image-rights build" in puller.request(*changes[-1]).message
    local_path = f"oci-archive:{sandlot.file('host.tar', oci_archive(probe))}"
    assert puller.request("POST", "/v1/images/pull", {"reference": local_path}).status == 400

    connect(sandlot, puller)
    succeed(sandlot, "image", "pull", "--insecure", reference)
    import_image(sandlot, "sent", probe)
    assert set(listed(sandlot)) == {reference + ":latest", "sent:latest"}
    succeed(sandlot, "image", "rm", reference)
    assert [image["names"] for image in tenant.call("GET", "/v1/images")["items"]] == [["sent:latest"]]
    assert not (sandlot.state_dir / "images").exists()


@pytest.fixture(params=["root", "ordinary"])
def builder(request, open_sandlot, probe):
    """A user whose Podman has the image `base`."""
    with contextlib.ExitStack() as stack:
        user = stack.enter_context(open_sandlot(None if request.param == "root" else unused_uid()))
        if request.param == "ordinary":
            stack.enter_context(images.subordinate_ids(user))
            # Rootless Podman leaves a process behind, to hold its user namespace.
            stack.callback(user.outside, "podman", "system", "migrate")
        user.env |= images.podman_settings(user)
        done = user.outside("podman", "import", user.file("base.tar", probe), "base")
        assert done.returncode == 0, done.stderr
        yield user


def test_podman_builds_and_its_store_is_a_source(builder):
    builder.file("app/note", "copied")
    builder.file("app/Dockerfile", 'FROM base\nCOPY note /\nENV COLOUR=red\nRUN ["/bin/probe"]\n')
    done = builder.cli("image", "build", "--name", "app", "--offline", "app")
    assert done.returncode == 0, done.stderr
    assert "\nCOLOUR=red\n" in done.stderr
    assert listed(builder)["app:latest"]["id"] == done.stdout.strip()
    assert listed(builder)["app:latest"]["env"]["COLOUR"] == "red"
    assert read_note(builder, "app") == "copied"

    builder.file("broken", 'FROM base\nRUN ["/absent"]\n')
    assert "/absent" in complaint(
        builder, "image", "build", "--name", "app", "--offline", "-f", "broken", "app"
    )
    succeed(builder, "image", "import", "containers-storage:base")
    assert output_of(builder.result("exec", "--image", "base", "--", "probe")).startswith("0:0")


def test_a_server_builds_from_the_files_that_it_is_sent(start_server, sandlot, tmp_path):
    server = start_server("--image-rights", "build", prefix=("sh", "-c", 'umask 077; exec "$@"', "sh"))
    images.probe_layer(tmp_path)
    os.chmod(sandlot.file("app/bin/probe", (tmp_path / "probe").read_bytes()), 0o755)
    steps = 'FROM scratch\nCOPY bin /bin\nRUN ["/bin/probe", "/proc/self/uid_map"]\n'
    sandlot.file("app/Containerfile", steps)
    build = "image", "build", "--offline", "--name", "app", "app"
    succeed(connect(sandlot, server), *build)
    assert succeed(sandlot, "exec", "--sandbox", server.create(image="app"), "--", "probe").startswith("0:0")

    # The server is root's, but neither the steps nor the builder are.
    sandlot.file("app/Containerfile", steps + 'RUN ["/absent"]\n')
    assert re.search(r" 0 +1879048705 +65536 .*/absent", complaint(sandlot, *build))
    assert not list(server.state_dir.glob("scratch/*/store"))
    for path in ("../up", "/absolute", "a/../../up"):
        reply = server.request(
            "POST", "/v1/images/build", {"name": "x", "containerfile": "FROM scratch", "files": {path: ""}}
        )
        assert (reply.status, "within the context" in reply.message) == (400, True)


def test_a_callers_build_neither_writes_to_the_host_nor_gets_its_default_mounts(start_server, sandlot, probe):
    """The server has folders of the test's own for /etc/containers and, since /var/tmp is hidden, /mnt."""
    sandlot.file("host/canary/secret", "the host's canary")
    sandlot.file("host/base.tar", oci_archive(probe))
    sandlot.file("host/private.tar", oci_archive(probe)).chmod(0o600)
    sandlot.file("etc/containers.conf", '[containers]\nvolumes = ["/mnt/canary:/volume"]')
    sandlot.file("etc/mounts.conf", "/mnt/canary:/subscription\n")
    sandlot.file("etc/policy.json", '{"default": [{"type": "insecureAcceptAnything"}]}')
    use = 'mount --bind "$0/etc" /etc/containers && mount --bind "$0/host" /mnt && exec "$@"'
    prefix = "unshare", "--mount", "sh", "-c", use, sandlot.home
    connect(sandlot, start_server("--image-rights", "build", prefix=prefix))

    def failure_of(steps):
        sandlot.file("app/Containerfile", steps)
        return complaint(sandlot, "image", "build", "--offline", "--name", "app", "app")

    before = set(Path("/var/tmp").glob("oci*"))
    assert "permission denied" in failure_of("FROM oci-archive:/mnt/private.tar\n")
    look = 'RUN ["/bin/probe", "/volume/secret", "/subscription/secret", "/proc/self/uid_map"]\n'
    message = failure_of(f'FROM oci-archive:/mnt/base.tar\n{look}RUN ["/absent"]\n')
    assert "1879048705" in message and "canary" not in message
    assert set(Path("/var/tmp").glob("oci*")) <= before
