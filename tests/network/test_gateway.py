"""The package gateway: which requests pass, whose credentials it adds, its memory, and its failures."""

import concurrent.futures
import gzip
import json
import lzma

import pytest

from support.cluster import SECRETS, Cluster, owner_of
from support.gateway import BASIC, GATEWAY, STATUS, apt_source, gateways_of, kill_gateway, pointed_at
from support.host_processes import peak_resident_bytes
from support.program import output_of, wait_until
from support.web_servers import StalledPage

BUDGET, AT_ONCE = 32, 8
CLOSED = "indexes are closed"


def paths_seen(origin):
    return [path for _, path, _ in origin.seen]


def test_pip_cannot_spell_out_a_file(sandlot, origin):
    origin.add_wheel("alpha")
    code = f"""
import os, sys
from pip._internal.cli.main import main
os.system("curl -s '{GATEWAY}/_pip/secret-[0-29]/'")  # far quicker than pip
for name in "secret-30", "secret-31", "secret-32", "alpha":
    status = main(["download", "-q", "--no-cache-dir", name])
sys.exit(status)"""
    result = sandlot.run(code, "--timeout", "120", env=pointed_at(origin), timeout=130)
    assert paths_seen(origin) == [f"/simple/secret-{number}/" for number in range(BUDGET)]
    assert result["outcome"] == "error" and CLOSED in result["hint"] and CLOSED in result["notice"]


def test_npm_cannot_spell_out_a_file_with_many_requests_at_once(sandlot, origin):
    wanted = json.dumps({"optionalDependencies": {f"secret-{number}": "1" for number in range(2 * BUDGET)}})
    result = sandlot.sh(f"echo '{wanted}' >package.json; npm install", env=pointed_at(origin))
    assert BUDGET <= len(set(paths_seen(origin))) < BUDGET + AT_ONCE
    assert CLOSED in result["notice"]


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("_pip/x[1-40]/", ""),
        ("_pip/x[1-40]/", "<a href='/login'>Log in</a>"),
        ("_pip/x[1-40]/", (403, {})),
        ("x[1-40]", "{}"),
        ("x[1-40]", '{"versions": {}}'),
        pytest.param("x[1-40]", json.dumps({"error": "x" * 70_000}), id="long error"),
        ("x[1-40]", (500, {})),
        ("gamma/-/gamma-1.0.[1-40].tgz", "<h1>Welcome</h1>"),
        ("_apt/0/pool/x[1-40].deb", ""),
        ("gamma/-/gamma-1.0.[1-40].tgz", (404, {})),
        ("_apt/0/pool/x[1-40].deb", (404, {})),
        ("_apt/0/dists/x[1-40]/InRelease", (404, {})),
    ],
)
def test_every_kind_of_name_and_of_refusal_is_charged(sandlot, origin, path, answer):
    origin.otherwise = answer
    env = pointed_at(origin) | apt_source(sandlot, f"{origin.url}/debian stable main")
    result = sandlot.sh(f"curl -s '{GATEWAY}/{path}' >/dev/null", env=env)
    assert (len(origin.seen), CLOSED in result["notice"]) == (BUDGET, True)


def test_files_that_exist_are_not_charged(sandlot, origin):
    kinds = {"npm/a/-/a-{}.tgz": gzip.compress(b""), "debian/a{}.deb": "!<arch>\n"}
    kinds |= {"debian/a{}/Packages.xz": lzma.compress(b""), "debian/a{}/InRelease": "-----BEGIN PGP SIGNED"}
    origin.pages |= {f"/{path.format(n)}": file for path, file in kinds.items() for n in range(BUDGET + 1)}
    paths = [path.replace("npm/", "").replace("debian", "_apt/0").format(f"[0-{BUDGET}]") for path in kinds]
    script = "curl -sf --fail-early " + " ".join(f"'{GATEWAY}/{path}'" for path in paths) + " >/dev/null"
    result = sandlot.sh(script, env=pointed_at(origin) | apt_source(sandlot, f"{origin.url}/debian ./"))
    assert (result["outcome"], result["notice"]) == ("ok", None)


def test_only_short_names_in_their_usual_spelling_are_passed_on(sandlot, origin):
    refused = [f"_pip/{'a' * 101}/", "a" * 101, f"@{'a' * 60}/{'b' * 60}", f"_apt/0/{'a' * 252}.deb"]
    refused += ["_pip/a-/", "gamma/-/secret-1.0.0.tgz", "gamma/-/@secret/gamma-1.0.0.tgz"]
    passed = {
        "_pip/Al_.-pHa/": "/simple/al-pha/",
        "@corp/delta": "/npm/@corp%2Fdelta",
        "@corp%2fdelta/-/delta-1.0.0.tgz": "/npm/@corp/delta/-/delta-1.0.0.tgz",
        "_apt/0/%70ool/a_1%7e+b.deb": "/debian/pool/a_1~%2Bb.deb",
    }
    script = "; ".join(f"{STATUS} {GATEWAY}/{path}" for path in [*refused, *passed])
    result = sandlot.sh(script, env=pointed_at(origin) | apt_source(sandlot, f"{origin.url}/debian ./"))
    assert output_of(result) == "403 " * 4 + "404 " * 7
    assert paths_seen(origin) == list(passed.values())


def test_the_misses_of_ordinary_use_cost_little(sandlot, origin, new_origin):
    extra = new_origin()
    for number in range(40):
        extra.add_wheel(f"real{number}")
    sources = [f"{origin.url}/flat{number} ./" for number in range(3)]
    sources += [f"{origin.url}/debian suite{number} main contrib" for number in range(10)]
    env = pointed_at(origin) | apt_source(sandlot, *sources) | {"PIP_EXTRA_INDEX_URL": f"{extra.url}/simple"}
    script = f"""echo 'Acquire::AllowInsecureRepositories "1";' >unsigned
        APT_CONFIG=unsigned apt-download absent >&2
        curl -s '{GATEWAY}/_pip/real[0-39]/' '{GATEWAY}/_pip/typo/?[1-40]' >/dev/null
        {STATUS} {GATEWAY}/_pip/real0/"""
    result = sandlot.sh(script, env=env)
    assert (output_of(result), result["notice"]) == ("200 ", None)
    assert len({path for path in paths_seen(origin) if not path.startswith("/simple")}) > 2 * BUDGET


def test_the_budget_is_one_sandboxs_and_lasts_until_it_is_next_started(start_server, origin):
    origin.add_wheel("alpha")
    server = start_server("--max-network", "allow", env=pointed_at(origin))
    sandbox, probe = server.create(), f"{STATUS} {GATEWAY}/_pip/alpha/"
    server.sh(sandbox, f"curl -s '{GATEWAY}/_pip/a[1-16]/'")
    server.call("PATCH", f"/v1/sandboxes/{sandbox}", {"allow": ["a.test"]})
    kill_gateway(server)
    server.sh(sandbox, f"curl -s '{GATEWAY}/_pip/b[1-16]/'")
    assert (server.sh(sandbox, probe), server.sh(server.create(), probe)) == ("403 ", "200 ")
    assert server.run(sandbox, command="true")["notice"] is None
    server.act(sandbox, "stop")
    server.act(sandbox, "start")
    assert server.sh(sandbox, probe) == "200 "


def test_an_outage_is_not_the_codes_fault_and_closes_nothing_for_good(start_server, origin):
    server = start_server(env=pointed_at(origin))
    sandbox, fetch = server.create(), f"curl -sf --fail-early '{GATEWAY}/_pip/real[1-40]/'"
    origin.otherwise = (503, {})
    result = server.run(sandbox, command=fetch)
    assert (result["cause"], "status 503" in result["hint"]) == ("infrastructure", True)
    assert CLOSED in server.run(sandbox, command=fetch.replace("--fail-early", ""))["notice"]
    origin.otherwise = "<a href='real-1.0.tar.gz'>"
    assert server.sh(sandbox, fetch).count("<a ") == 40
    origin.otherwise = (400, {})
    assert server.run(sandbox, command=fetch)["cause"] == "code"


def test_logins_are_lent_to_the_first_key_alone(sandlot, start_server, new_origin):
    public, private = new_origin(), new_origin(authorization=BASIC)
    public.add_npm_package("gamma")
    private.add_wheel("alpha")
    private.add_npm_package("@corp/delta")
    logins = "".join(f"//{one.address}/:_auth={BASIC.split()[1]}\n" for one in (public, private))
    npmrc = sandlot.file("npmrc", f"{logins}@corp:registry={private.url}/npm/\n")
    env = pointed_at(public) | {"PIP_INDEX_URL": f"http://me:s3cret%2F%2B@{private.address}/simple"}
    env["NPM_CONFIG_USERCONFIG"] = str(npmrc)
    env |= apt_source(sandlot, f"{private.url}/debian ./", f"{public.url}/debian ./", login_for=private)
    server = start_server(env=env)
    install = f"pip install alpha >&2 && npm install @corp/delta >&2 && curl -s {GATEWAY}/_pip/alpha/"
    link = server.sh(None, install, timeout=60).split('href="')[1].split('"')[0]
    public.seen.clear()
    private.seen.clear()

    other = server.new_tenant()
    sandbox = other.create()
    commands = ["pip install alpha", "npm install @corp/delta", f"curl -f '{link}'"]
    for command in [*commands, f"curl -f {GATEWAY}/_apt/0/Packages"]:
        result = other.run(sandbox, command=command, timeout=60)
        assert (result["outcome"], "--index-logins" in result["hint"]) == ("error", True), command
    sources = other.sh(None, f"npm install gamma >&2 && curl -s {GATEWAY}/_apt/sources.list", timeout=60)
    assert sources == f"deb {GATEWAY}/_apt/1 ./\n"
    assert {headers["Authorization"] for _, _, headers in public.seen + private.seen} == {None}
    assert not any(path.startswith("/files") for path in paths_seen(private))


def test_the_operator_names_other_keys_that_are_lent_logins(start_server, new_origin):
    private = new_origin(authorization=BASIC)
    private.add_wheel("alpha")
    env = {"PIP_INDEX_URL": f"http://me:s3cret%2F%2B@{private.address}/simple"}
    server = start_server("--index-logins", "ci", env=env)
    keys = [server.call("POST", "/v1/keys", {"name": name}) for name in ("ci", "guest")]

    def statuses():
        return [server.client(key["key"]).sh(None, f"{STATUS} {GATEWAY}/_pip/alpha/") for key in keys]

    assert statuses() == ["200 ", "403 "]
    for named, expected in [(keys[1]["id"], ["403 ", "200 "]), ("*", ["200 ", "200 "])]:
        server.flags = ("--index-logins", named)
        server.restart()
        assert statuses() == expected


def test_a_token_in_an_indexs_path_is_a_login(start_server, origin):
    tokens = ["qWertyUiopAsdfGh", "k3j9x0q2m7z1w5r8", "0a1b2c3d-0000-4000-8000-0123456789ab"]
    names = ["python-packages-public", "20240101T000000Z"]
    bases = [f"/{part}/simple" for part in tokens + names]
    for number, base in enumerate(bases):
        origin.add_wheel("alpha", version=f"{number}.0", base=base)
    urls = [origin.url + base for base in bases]
    server = start_server(env={"PIP_INDEX_URL": urls[0], "PIP_EXTRA_INDEX_URL": " ".join(urls[1:])})
    listing = f"curl -s {GATEWAY}/_pip/alpha/ | grep -o 'http[^\"#]*'"
    links = server.sh(None, listing).split()
    origin.seen.clear()

    script = f"for link in {links[0]} $({listing}); do {STATUS} $link; done"
    result = server.new_tenant().run(command=script)
    assert (len(links), output_of(result)) == (len(bases), "403 200 200 ")
    assert "--index-logins" in result["hint"]
    assert [path.split("/")[1] for path in paths_seen(origin)] == [*names, "files", "files"]


def test_every_server_of_a_cluster_lends_logins_to_the_same_keys(open_sandlot, new_origin, monkeypatch):
    private = new_origin(authorization=BASIC)
    private.add_wheel("alpha")
    monkeypatch.setitem(SECRETS, "PIP_INDEX_URL", f"http://me:s3cret%2F%2B@{private.address}/simple")
    with Cluster(open_sandlot, "--index-logins", "ci", "--slots", "off") as cluster:
        cluster.start(2).wait_for_states()
        made = [cluster[0].call("POST", "/v1/keys", {"name": name})["key"] for name in ("ci", "guest")]
        for key, expected in zip([cluster[0].key, *made], ["200 ", "200 ", "403 "], strict=True):
            sandbox = cluster[1].client(key).create()
            assert owner_of(sandbox) == 1
            assert cluster[0].client(key).sh(sandbox, f"{STATUS} {GATEWAY}/_pip/alpha/") == expected


@pytest.mark.parametrize("command", ["pip install --retries 0 alpha", f"curl -s {GATEWAY}/gamma"])
def test_a_gateway_that_dies_in_a_transfer_is_blamed_and_replaced(start_server, origin, command):
    wheel = origin.add_wheel("alpha")
    # Some versions of pip download a wheel twice if they have read its metadata separately.
    origin.pages["/simple/alpha/"] = origin.pages["/simple/alpha/"].replace("data-dist-info", "x")
    origin.add_npm_package("gamma", readme="x" * 200_000)
    path = wheel if "pip" in command else "/npm/gamma"
    held = origin.pages[path] = StalledPage(origin.pages[path])
    server = start_server(env=pointed_at(origin))
    sandbox = server.create()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(server.run, sandbox, command=command, timeout=60)
        wait_until(held.is_half_sent.is_set, "the transfer is under way")
        kill_gateway(server)
        held.resume.set()
    result = running.result()
    assert (result["outcome"], result["cause"]) == ("error", "infrastructure")
    assert "gateway stopped" in result["hint"]
    again = server.run(sandbox, command=command, timeout=60)
    assert (again["outcome"], again["hint"]) == ("ok", None)


def test_a_gateway_that_dies_between_requests_harms_nothing(start_server, origin):
    origin.add_wheel("alpha")
    server = start_server(env=pointed_at(origin))
    sandbox = server.create()
    link = server.sh(sandbox, f"curl -s {GATEWAY}/_pip/alpha/").split('href="')[1].split('"')[0]
    kill_gateway(server)
    result = server.run(sandbox, command=f"{STATUS} '{link}'; exit 1")
    assert (result["stdout"], result["cause"], result["hint"]) == ("200 ", "code", None)


def test_only_a_versions_own_tarball_gets_a_link(sandlot, origin):
    decoy = {"tarball": f"{origin.url}/npm/-/tokens"}
    decoys = {"dist": decoy, "list": [{"dist": decoy}], 'say "{': "}\\", "versions": {"1": {"dist": decoy}}}
    versions = {
        str(number): {
            "a": decoys,
            "dist": {"b": decoy, "tarball": f"/npm/gamma/-/gamma-{number}.tgz"},
            **decoy,
        }
        for number in range(2000)
    }
    document = {"before": decoys, "versions": versions, "after": {"1": {"dist": decoy}}}
    origin.pages["/npm/gamma"] = "\ufeff" + json.dumps(document, indent=1).replace("/", "\\/")
    output_of(sandlot.sh(f"curl -sfO {GATEWAY}/gamma", "--output", "out", env=pointed_at(origin)))
    for number, version in versions.items():
        version["dist"]["tarball"] = f"{GATEWAY}/gamma/-/gamma-{number}.tgz"
    assert json.loads((sandlot.home / "out/gamma").read_text()) == document


def test_a_long_list_of_files_arrives_whole_or_fails(sandlot, origin):
    names = [f"alpha-{number}.tar.gz" for number in range(8000)]
    page = "".join(f'<a href="/files/{name}#sha256={"0" * 64}">{name}</a>\n' for name in names)
    origin.pages |= {"/simple/alpha/": page, "/simple/beta/": StalledPage(page, hangs_up=True)}
    script = (
        f"curl -sf {GATEWAY}/_pip/alpha/ | grep -o '[^>]*</a>' && ! curl -s {GATEWAY}/_pip/beta/ >/dev/null"
    )
    assert output_of(sandlot.sh(script, env=pointed_at(origin))).split("</a>\n") == [*names, ""]


@pytest.mark.footprint
def test_a_sandbox_cannot_make_the_gateway_hold_much(start_server, origin):
    origin.pages["/npm/wide"] = b'{"versions":{"1":{"a":[' + b"{}," * 3_000_000 + b"{}]}}}"
    origin.pages["/simple/wide/"] = b"<a href=w.whl>" * 1_000_000
    origin.pages["/npm/endless"] = b'{"versions":{}}' + b" " * (128 << 20)
    server = start_server(env=pointed_at(origin))
    sandbox = server.create()
    server.sh(sandbox, f"curl -s {GATEWAY}/_pip/absent/ {GATEWAY}/absent")
    [gateway] = gateways_of(server)
    before = peak_resident_bytes(gateway)
    code = r"""
import select, socket
def ask(path, headers):
    link = socket.create_connection(("127.0.0.1", 47100))
    link.sendall(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode())
    return link
print(ask("/wide", "a:\r\n" * 256).recv(12).decode())
unread = [ask(path, f"a:{'x' * 120}\r\n" * 255) for path in ["/wide", "/_pip/wide/"] * 63]
while len(select.select(unread, [], [], 0.05)[0]) < 8:
    pass
"""
    assert output_of(server.run(sandbox, code=code)) == "HTTP/1.1 400\n"
    wait_until(
        lambda: server.sh(sandbox, f"{STATUS} {GATEWAY}/absent") == "404 ", "the connections have closed"
    )
    assert "limit of 128 MiB" in server.run(sandbox, command=f"curl -sf {GATEWAY}/endless")["hint"]
    assert peak_resident_bytes(gateway) - before < 32 << 20
