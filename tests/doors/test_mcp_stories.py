"""Whole tasks over MCP, with the official clients, on both transports and both protocol versions."""

import base64
import contextlib
import io
import json
import re
import secrets
import threading
import urllib.request
import zipfile

import pytest

from support.host_processes import Sleeper
from support.mcp_clients import LEGACY, MODERN, NODE, blocks_of, over_http, over_stdio, text_of
from support.program import ROOT
from support.web_servers import Origin

NAMED_BY_PROMPTS = {
    *("run_code", "sandbox_exec", "sandbox_status", "workspace_ls", "serve", "stop_serve", "fetch_url"),
    *("execute_code_sandbox", "run_shell", "write_file", "read_file", "list_dir"),
}
APP = """
import http.server, os, sys, urllib.parse

class App(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        self.send_response({"/go": 302, "/absent": 404}.get(path, 200))
        self.send_header("Location", urllib.parse.unquote(query) or self.path)
        self.send_header("Content-Type", "application/zip" if path == "/zip" else "text/plain")
        self.end_headers()
        self.wfile.write(sys.argv[1].encode() * (9000 if path == "/long" else 1))

http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), App).serve_forever()
"""


@pytest.fixture(
    params=[("stdio", MODERN), ("stdio", LEGACY), ("http", MODERN), ("http", LEGACY)], ids="-".join
)
def agent(request):
    transport, era = request.param
    if transport == "stdio":
        connection = over_stdio(request.getfixturevalue("sandlot"), era=era)
    else:
        connection = over_http(request.getfixturevalue("server"), era)
    with connection as connected:
        yield connected


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=15) as reply:
        return reply.read().decode()


def serve(agent, word, **arguments):
    return re.search(r"Host URL: (\S+)", agent.ok("serve", code=APP, argv=[word], **arguments))[1]


def test_run_and_check(agent):
    assert agent.tools().keys() >= NAMED_BY_PROMPTS
    text = agent.ok("run_code", code="open('sum.txt', 'w').write('5050'); print(sum(range(101)))")
    assert text.startswith("STDOUT:\n5050\n") and text.endswith("Verification: VERIFIED exit=0")
    assert "sum.txt" in agent.ok("workspace_ls")
    assert ": ready" in agent.ok("sandbox_status")


def test_serve_curl_fetch_and_stop(agent):
    word = secrets.token_hex(8)
    text = agent.ok("serve", code=APP, argv=[word], port=1)
    url, slot = re.search(r"Host URL: (\S+)", text)[1], int(re.search(r"Slot ID: (\d+)", text)[1])
    assert url == f"http://localhost:{10000 + 100 * slot + 1}"
    assert "Container port: 47201" in text
    assert text.endswith(f"Verification: VERIFIED status=200 preview={word}")
    assert agent.sh("curl -s localhost:47201 | tee page") == f"{word}\n"
    assert agent.ok("fetch_url", url=url) == get(url) == word
    assert re.search(f": serving.*slot {slot}, {url}", agent.ok("sandbox_status"), re.S)

    assert f"slot {slot}" in agent.ok("stop_serve", slot_id=slot)
    assert "Exit code: 7" in agent.fails("sandbox_exec", command="curl -s localhost:47201")
    assert word not in agent.fails("fetch_url", url=url)
    assert agent.ok("read_file", path="page") == word


def test_write_a_script_run_it_and_confirm_its_files(agent):
    script = "# padding\n" * 200_000 + (
        "import matplotlib.pyplot as plt, zipfile\n"
        "plt.plot([1, 2]); plt.savefig('report.pdf')\n"
        "with zipfile.ZipFile('book.xlsx', 'w') as book: book.writestr('xl/workbook.xml', '<workbook/>')\n"
    )
    agent.ok("write_file", path="workspace/scripts/x.py", content=script)
    result = agent.call("run_shell", command="python3 scripts/x.py", expect=["report.pdf", "book.xlsx"])
    assert not result.is_error, text_of(result)
    report, book = (
        base64.b64decode(agent.read(link.uri).blob) for link in blocks_of(result, "resource_link")
    )
    assert report.startswith(b"%PDF")
    assert zipfile.ZipFile(io.BytesIO(book)).namelist() == ["xl/workbook.xml"]
    assert re.search(rf" {len(report)} .* report.pdf", agent.ok("list_dir"))
    assert "Missing: empty.pdf" in agent.fails("run_shell", command=": >empty.pdf", expect=["empty.pdf"])


def test_analyse_a_csv_over_several_calls(agent):
    agent.ok("write_file", path="sales.csv", content="city,units\nOslo,3\nLima,4\nOslo,5\n")
    assert agent.cell("import pandas as pd\nsales = pd.read_csv('sales.csv')")["success"]
    assert agent.cell("totals = sales.groupby('city').units.sum(); int(totals['Oslo'])")["value"] == "8"
    result = agent.call("execute_code_sandbox", code="totals.plot.bar(title='Units');")
    [image] = blocks_of(result, "image")
    assert base64.b64decode(image.data).startswith(b"\x89PNG")
    assert result.structured_content is None


def test_calls_run_side_by_side_with_progress_and_cancellation(agent):
    sleeper, reports, reported = Sleeper(), [], threading.Event()

    async def on_progress(progress, _total, message):
        reports.append(progress)
        if message == "working":
            reported.set()

    slow = agent.start("run_shell", on_progress, command=f"echo working; {sleeper.command}")
    other = agent.start("run_shell", on_progress, command="until [ -e go ]; do sleep 0.02; done; echo done")
    sleeper.wait_started()
    assert reported.wait(15)
    slow.cancel()
    sleeper.wait_gone()
    agent.sh("touch go")
    assert text_of(other.result()).startswith("done\n")
    assert reports[0] == 1


@pytest.mark.parametrize("kind", ["sdk", "client", "client-auto"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_typescript_clients(sandlot, server, kind, transport):
    target = sandlot.program if transport == "stdio" else server.url + "/mcp"
    script = ROOT / "tests/support/mcp_client.mjs"
    done = sandlot.outside(NODE, script, kind, target, Sleeper().command, env={"SANDLOT_API_KEY": server.key})
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert set(seen["tools"]) >= NAMED_BY_PROMPTS
    assert [block["type"] for block in seen["run"]["content"]] == ["text", "image", "resource_link"]
    assert seen["file"] == "hi"
    assert seen["failure"]["isError"] and "Exit code: 3" in seen["failure"]["content"][0]["text"]
    default_timeout = int(re.search(r"Default timeout: (\d+) s", seen["instructions"])[1])
    assert default_timeout + 10 <= seen["timeoutMs"] / 1000
    assert seen["cancelled"] and not seen["after"]["isError"]


def test_install_then_import(sandlot):
    with contextlib.closing(Origin()) as index:
        index.add_wheel("alpha")
        env = {"PIP_INDEX_URL": f"{index.url}/simple"}
        probe = "import alpha; print(alpha.VERSION)"
        with over_stdio(sandlot, env=env) as agent:
            assert "pip install alpha" in agent.fails("run_code", code=probe)
            assert not agent.cell(probe)["success"]
            agent.sh("pip install alpha")
            assert agent.ok("run_code", code=probe).startswith("STDOUT:\n1.0\n")
            assert agent.cell(probe)["stdout"] == "1.0\n"
        with over_stdio(sandlot, "--network", "none", env=env) as agent:
            assert agent.cell(probe)["stdout"] == "1.0\n"


def test_fetch_url_reaches_only_what_is_served_or_allowed(sandlot):
    with (
        contextlib.closing(Origin()) as allowed,
        contextlib.closing(Origin()) as closed,
        over_stdio(sandlot, "--allow", allowed.address) as agent,
        over_stdio(sandlot) as neighbour,
    ):
        url, theirs = serve(agent, "mine"), serve(neighbour, "theirs")
        assert agent.ok("fetch_url", url=allowed.url) == "hello"
        assert agent.ok("fetch_url", url=f"{url}/go?{allowed.url}") == "hello"
        assert agent.ok("fetch_url", url=f"{url}/go?{url}/") == "mine"
        for target in [closed.url, f"https://{closed.address}/", theirs]:
            assert "ask the user to allow" in agent.fails("fetch_url", url=target)
            assert "ask the user to allow" in agent.fails("fetch_url", url=f"{url}/go?{target}")
        assert closed.seen == []


def test_fetch_url_says_what_it_could_not_return(sandlot):
    with over_stdio(sandlot) as agent:
        url = serve(agent, "abcdefgh")
        assert agent.ok("fetch_url", url=url + "/absent") == "HTTP 404\nabcdefgh"
        assert agent.ok("fetch_url", url=url + "/long") == "abcdefgh" * 6400 + "\n[cut at 51200 bytes]"
        assert "application/zip" in agent.fails("fetch_url", url=url + "/zip")
        assert "redirects" in agent.fails("fetch_url", url=url + "/go")
        assert "47200" in agent.ok("stop_serve")


def test_a_server_without_slots_gives_a_preview_address(start_server):
    with over_http(start_server("--slots", "off")) as agent:
        url = serve(agent, "private")
        assert get(url) == agent.ok("fetch_url", url=url) == "private"
