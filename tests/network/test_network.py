"""The package gateway and the proxy, against indexes and origins on loopback."""

import hashlib
import json
import shutil
import ssl

import pytest

from support.gateway import BASIC, GATEWAY, STATUS, apt_source, gateways_of, pointed_at
from support.host_processes import status_of
from support.program import PYTHON, output_of, wait_until

THROUGH_PROXY = "curl -sS --noproxy ''"


def test_pip_and_npm_install_with_no_flag(any_user, origin):
    origin.add_wheel("alpha", requires=["beta"])
    origin.add_wheel("beta")
    origin.add_npm_package("gamma")
    script = """pip install alpha >&2 && python -c 'import alpha, beta; print(beta.VERSION)' &&
        npm install gamma >&2 && node -p 'require("gamma").name' && ! grep 127.0.0.1 package-lock.json"""
    result = any_user.sh(script, env=pointed_at(origin))
    assert (output_of(result), result["hint"]) == ("1.0\ngamma\n", None)


def test_an_install_in_a_batch_is_that_sandboxs_alone(sandlot, origin):
    origin.add_wheel("alpha")
    install = "import os; os.system('pip -q install alpha && python -c \"import alpha; print(1)\"')"
    first, second = sandlot.batch(
        [{"code": install}, {"code": "import alpha"}], "-j1", env=pointed_at(origin)
    )
    assert output_of(first) == "1\n"
    assert "pip install alpha" in second["hint"]


def test_an_install_takes_effect_in_the_next_run_and_after_a_restart(start_server, origin):
    origin.add_wheel("alpha")
    origin.add_npm_package("gamma")
    server = start_server(env=pointed_at(origin))
    sandbox = server.create()
    probe = "import alpha; print(alpha.VERSION)"
    assert server.run(sandbox, code=probe, context="default")["outcome"] == "error"
    server.sh(sandbox, "pip install alpha && npm install gamma", timeout=60)
    warm = server.run(sandbox, code=probe)
    assert (output_of(warm), warm["attempts"][-1]["method"]) == ("1.0\n", "warm")
    assert output_of(server.run(sandbox, code=probe, context="default")) == "1.0\n"
    script = "import { name } from 'gamma'; console.log(name)"
    assert output_of(server.run(sandbox, code=script, language="javascript")) == "gamma\n"
    assert server.run(server.create(), code=probe)["outcome"] == "error"
    server.restart()
    assert output_of(server.run(sandbox, code=probe)) == "1.0\n"


def self_signed(sandlot, folder):
    """A server's TLS context for loopback, and the path of its certificate."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=index -addext subjectAltName=IP:127.0.0.1"
    sandlot.outside(*request.split(), "-keyout", key, "-out", certificate, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate


def test_pip_gathers_every_index_and_credentials_stay_outside(sandlot, new_origin, tmp_path):
    tls, certificate = self_signed(sandlot, tmp_path)
    public, private, files = new_origin(), new_origin(authorization=BASIC, tls=tls), new_origin()
    public.add_wheel("alpha", "1.0")
    private.add_wheel("alpha", "2.0", requires=["beta"], base="/t0ken/simple")
    private.add_wheel("beta", files=files, base="/t0ken/simple")
    extra = f"https://me:s3cret%2F%2B@{private.address}/t0ken/simple"
    settings = f"[global]\nindex-url = {public.url}/simple\ncert = {certificate}\n"
    sandlot.file(".config/pip/pip.conf", f"{settings}[install]\nextra-index-url =\n  {extra}\n")

    script = f"pip install -v alpha && pip config list && env && curl -s {GATEWAY}/_pip/alpha/"
    printed = output_of(sandlot.sh(script, "--allow", files.address))
    assert "Successfully installed alpha-2.0 beta-1.0" in printed
    assert not any(secret in printed for secret in ("s3cret", "t0ken", private.address))
    assert {headers["Authorization"] for _, _, headers in public.seen + files.seen} == {None}


def test_npm_uses_scoped_registries_with_their_tokens(sandlot, new_origin):
    public, private = new_origin(), new_origin(authorization="Bearer s3cret")
    public.add_npm_package("gamma")
    private.add_npm_package("@corp/delta", tarball="/download/17")
    private.pages["/npm/-/whoami"] = "me"
    lines = [f"registry={public.url}/npm/", f"@corp:registry = {private.url}/npm"]
    sandlot.file(".npmrc", "\r\n".join([*lines, f"//{private.address}/npm/:_authToken=${{TOKEN}}", ""]))
    script = f"""npm install gamma @corp/delta >&2 && node -p 'require("@corp/delta").name' &&
        {STATUS} {GATEWAY}/@corp/../-/whoami"""
    assert output_of(sandlot.sh(script, env={"TOKEN": "s3cret"})) == "@corp/delta\n404 "
    assert {headers["Authorization"] for _, _, headers in public.seen} == {None}


@pytest.mark.parametrize(
    "settings",
    [
        "registry=https://PLACE/npm/\n//PLACE/npm/:_auth=" + BASIC.split()[1] + " ; a comment",
        "registry=https://PLACE/npm/\n//PLACE/:username=me\n//PLACE/:_password=czNjcmV0Lys=",
        "registry=https://me:s3cret%2F%2B@PLACE/npm/",
    ],
    ids=["auth", "password", "url"],
)
def test_npm_logs_in_and_trusts_its_cafile(sandlot, new_origin, tmp_path, settings):
    tls, certificate = self_signed(sandlot, tmp_path)
    registry = new_origin(authorization=BASIC, tls=tls)
    registry.add_npm_package("gamma")
    sandlot.file(".npmrc", f"cafile={certificate}\n{settings.replace('PLACE', registry.address)}\n")
    result = sandlot.sh(f"curl -sf {GATEWAY}/gamma")
    assert json.loads(output_of(result))["versions"]["1.0.0"]["dist"]["tarball"].startswith(GATEWAY)


def test_an_npm_document_is_read_as_npm_would_read_it(sandlot, origin):
    origin.add_npm_package("gamma", description="\U0001f600 \\ud83d \udc00 \ud83d")
    origin.pages["/npm/login"] = "<html>"
    result = sandlot.sh(f"curl -sf {GATEWAY}/gamma && curl -s {GATEWAY}/login >&2", env=pointed_at(origin))
    assert json.loads(output_of(result))["description"] == "\U0001f600 \\ud83d \udc00 \ud83d"
    assert "did not answer with a package's JSON" in result["hint"]


def test_a_python_without_pip_on_the_path_is_passed_over(sandlot, origin):
    origin.add_wheel("alpha")
    sandlot.outside(PYTHON, "-m", "venv", "--without-pip", "venv", check=True)
    env = pointed_at(origin) | {"PATH": f"{sandlot.home}/venv/bin:{sandlot.env['PATH']}"}
    assert output_of(sandlot.sh(f"{STATUS} {GATEWAY}/_pip/alpha/", env=env)) == "200 "


def test_the_host_runs_nothing_that_a_sandbox_wrote(any_user, origin):
    origin.add_wheel("alpha")
    project, canary = any_user.folder("project"), any_user.home / "canary"
    (any_user.home / "link").symlink_to(any_user.folder("project/bin"))
    for program in ("sandlot", "sandlot-http"):
        shutil.copy(any_user.program.with_name(program), project)
    any_user.program = project / "sandlot"
    path = f"{project}/bin:{any_user.home}/link:{any_user.env['PATH']}"
    script = f"""printf '#!/bin/sh\\ntouch {canary}' >bin/python3; chmod +x bin/python3
        cp --remove-destination bin/python3 sandlot-http
        echo 'open("{canary}", "w")' >sitecustomize.py; {STATUS} {GATEWAY}/_pip/alpha/"""
    env = pointed_at(origin) | {"PATH": path, "PYTHONPATH": str(project)}
    result = any_user.sh(script, "--workspace", project, env=env)
    assert not canary.exists()
    assert output_of(result) == "200 "


def test_a_sandbox_that_holds_the_home_directory_cannot_choose_an_index(sandlot, origin, new_origin):
    other = new_origin()
    origin.add_wheel("alpha")
    origin.add_npm_package("@corp/delta")
    script = f"""mkdir .pip; printf '[global]\\nextra-index-url = {other.url}' >.pip/pip.conf
        echo @corp:registry={other.url} >.npmrc
        {STATUS} {GATEWAY}/_pip/alpha/; {STATUS} {GATEWAY}/@corp/delta"""
    result = sandlot.sh(script, "--workspace", sandlot.home, env=pointed_at(origin))
    assert (output_of(result), other.seen) == ("200 200 ", [])


def test_the_password_of_the_hosts_proxy_stays_outside(sandlot, origin):
    env = pointed_at(origin) | {"http_proxy": f"socks://me:s3cret/@{origin.address}"}
    result = sandlot.sh(f"curl -s {GATEWAY}/_pip/alpha/", env=env)
    assert "proxy" in result["hint"]
    assert "s3cret" not in json.dumps(result)


def test_apt_downloads_from_the_hosts_sources(sandlot, new_origin):
    archive = new_origin(authorization=BASIC)
    digest = hashlib.sha256(b"a deb").hexdigest()
    entry = "Package: tiny\nVersion: 1+b1\nArchitecture: all\nFilename: pool/tiny_1+b1.deb\n"
    entry += f"Size: 5\nSHA256: {digest}\n"
    archive.pages |= {"/debian/./Packages": entry, "/debian/Packages": entry}
    archive.pages["/debian/pool/tiny_1+b1.deb"] = "a deb"
    env = apt_source(sandlot, f"{archive.url}/debian ./", login_for=archive)
    script = """echo 'Acquire::AllowInsecureRepositories "1"; APT::Get::AllowUnauthenticated "1";' >unsigned
        APT_CONFIG=unsigned apt-download tiny >&2 && cat tiny*.deb"""
    assert output_of(sandlot.sh(script, env=env)) == "a deb"


def test_the_gateway_passes_on_nothing_but_reads_of_packages(sandlot, origin):
    origin.add_wheel("alpha")
    requests = ["-X PUT -d x URL/gamma", "-d x URL/_pip/alpha/", "URL/-/whoami", "URL/_pip/../secret/"]
    requests += ["URL/_pip/%2e%2e/", "URL/_file/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA/a.whl", "URL/_file/"]
    requests += ["-I -H 'Cookie: leak' 'URL/_pip/alpha/?leak'"]
    script = "; ".join(f"{STATUS} {request.replace('URL', GATEWAY)}" for request in requests)
    assert output_of(sandlot.sh(script, env=pointed_at(origin))) == "403 403 404 404 404 403 403 200 "
    [(method, path, headers)] = origin.seen
    assert (method, path, headers["Cookie"]) == ("GET", "/simple/alpha/", None)


@pytest.mark.parametrize("by_redirect", [False, True])
def test_an_index_cannot_lead_to_a_closed_address(sandlot, origin, new_origin, by_redirect):
    files = new_origin()
    path = origin.add_wheel("alpha", files=None if by_redirect else files)
    if by_redirect:
        files.pages |= origin.pages
        for each in (path, path.replace("?", ".metadata?")):
            origin.pages[each] = (302, {"Location": files.url + each})
    refused = sandlot.sh("pip install alpha", env=pointed_at(origin))
    assert (refused["outcome"], files.seen) == ("error", [])
    assert f"--allow {files.address} " in refused["hint"]
    output_of(sandlot.sh("pip install alpha", "--allow", files.address, env=pointed_at(origin)))


def test_an_index_that_refuses_the_host_is_explained(sandlot, new_origin):
    result = sandlot.sh("pip install alpha", env=pointed_at(new_origin(authorization=BASIC)))
    assert "status 401" in result["hint"]


def test_none_refuses_packages_and_allowed_hosts(sandlot, origin):
    requests = [
        {"command": "pip install alpha", "timeout": 60},
        {"command": f"{THROUGH_PROXY} -f {origin.url}"},
    ]
    results = sandlot.batch(requests, "--network", "none", "--allow", origin.address, env=pointed_at(origin))
    assert [result["outcome"] for result in results] == ["error", "error"]
    assert all("--network packages" in result["hint"] for result in results)
    assert not origin.seen


@pytest.mark.parametrize("mode", ["none", "packages"])
@pytest.mark.parametrize(
    "code",
    [
        "import urllib.request; urllib.request.urlopen('https://api.example.invalid/')",
        "import socket; socket.create_connection(('api.example.invalid', 5432))",
    ],
)
def test_a_refusal_names_the_host_and_the_option(sandlot, mode, code):
    result = sandlot.run(code, "--network", mode)
    assert result["outcome"] == "error"
    assert "--allow api.example.invalid" in result["hint"]


@pytest.mark.backends("default", "podman", "gvisor")
def test_an_allowed_host_takes_any_request(any_user, origin, new_origin):
    other = new_origin()
    script = f"""{THROUGH_PROXY} {origin.url}; {THROUGH_PROXY} --proxytunnel {origin.url}
        head -c 3M /dev/urandom >sent; {THROUGH_PROXY} --data-binary @sent {origin.url} | cmp - sent &&
        {STATUS} --noproxy '' {other.url}"""
    assert output_of(any_user.sh(script, "--allow", origin.address)) == "hellohello403 "
    assert not other.seen


def test_localhost_is_the_sandboxs_own(sandlot):
    script = """echo mine >f; python -m http.server 8000 >/dev/null 2>&1 &
        curl -s --retry 9 --retry-connrefused localhost:8000/f"""
    result = sandlot.sh(script)
    assert (output_of(result), result["hint"]) == ("mine\n", None)


def test_malformed_requests_and_floods_are_refused(sandlot):
    code = r"""
import socket
def connect():
    return socket.create_connection(("127.0.0.1", 47100))
def status(request):
    with connect() as link:
        link.sendall(request)
        return link.recv(12)[9:].decode()
for line in (b"", b"GET", b"GET / HTTP/9", b"GET /\0 HTTP/1.1", b"CONNECT a.test HTTP/1.1", b"x" * 40000,
             b"CONNECT 0x7f.1:80 HTTP/1.1", b"GET ftp://a.test/ HTTP/1.1", b"GET http://u@a.test/ HTTP/1.1"):
    print(status(line + b"\r\n\r\n"))
held = [connect() for _ in range(128)]
print(status(b""))
"""
    assert output_of(sandlot.run(code)).split() == ["400"] * 9 + ["429"]


@pytest.mark.parametrize(
    "flags", [("--network", "wide"), ("--allow", "http://a.test"), ("--allow", "a.test:0")]
)
def test_a_bad_option_is_named(sandlot, flags):
    done = sandlot.cli("exec", *flags, "true")
    assert done.returncode == 125
    assert flags[0] in done.stderr
    assert flags[1] in done.stderr


def test_a_missing_gateway_fails_at_once(sandlot):
    sandlot.program = shutil.copy(sandlot.program, sandlot.home)
    result = sandlot.sh("curl -s http://a.invalid/")
    assert result["outcome"] == "error"
    assert ("sandlot-http" in result["hint"], result["cause"]) == (True, "infrastructure")


@pytest.mark.parametrize("fields", [{"network": "open"}, {"allow": ["a.test"]}])
def test_a_server_caps_what_may_be_asked(server, fields):
    sandbox = server.create()
    replies = [
        server.request("POST", "/v1/sandboxes", fields),
        server.request("POST", "/v1/run", fields | {"command": "true"}),
        server.request("PATCH", f"/v1/sandboxes/{sandbox}", fields),
    ]
    assert [(reply.status, "--max-network" in reply.message) for reply in replies] == [(403, True)] * 3
    assert server.get(sandbox)["network"] == "packages"


def test_allow_changes_live_and_a_caller_cannot_open_the_host(start_server, origin, new_origin):
    other = new_origin()
    server = start_server("--max-network", "allow", "--allow", origin.address)
    sandbox = server.create(allow=[])
    probe = f"{STATUS} --noproxy '' {origin.url}; {STATUS} --noproxy '' {other.url}"
    assert server.sh(sandbox, probe) == "403 403 "
    assert server.run(sandbox, command="true")["hint"] is None
    server.call("PATCH", f"/v1/sandboxes/{sandbox}", {"allow": [origin.address, other.address]})
    assert server.sh(sandbox, probe) == "200 403 "
    server.restart()
    assert server.sh(sandbox, probe) == "200 403 "

    hold = f"exec 3<>/dev/tcp/127.0.0.1/47100; printf 'CONNECT {origin.address} HTTP/1.1\\r\\n\\r\\n' >&3"
    server.sh(sandbox, f"{hold}; head -1 <&3; (cat <&3; touch cut) >/dev/null 2>&1 &")
    server.call("PATCH", f"/v1/sandboxes/{sandbox}", {"allow": []})
    assert server.sh(sandbox, f"until [ -e cut ]; do sleep 0.05; done; {probe}") == "403 403 "


@pytest.mark.footprint
def test_the_gateway_starts_on_first_use_and_keeps_no_thread_for_a_quiet_sandbox(start_server):
    server = start_server()
    sandbox = server.create()

    server.sh(sandbox, "true")
    assert not gateways_of(server)
    assert server.sh(sandbox, f"{STATUS} http://a.invalid/") == "403 "
    [gateway] = gateways_of(server)
    wait_until(lambda: status_of(gateway)["Threads"] == ["1"], "the gateway rests", seconds=30)
    assert server.sh(sandbox, f"{STATUS} http://a.invalid/") == "403 "
