"""The dashboard, in a real browser."""

import contextlib
import re
import urllib.request

import pytest
from selenium.webdriver.common.keys import Keys

from support.browser import Browser
from support.program import wait_until
from support.server import Server

MARKUP = "<img src=x onerror=alert(1) id=canary>"


@pytest.fixture(scope="module")
def browser(open_sandlot, tmp_path_factory):
    with (
        open_sandlot() as instance,
        contextlib.closing(Server(instance)) as server,
        contextlib.closing(Browser(server, tmp_path_factory.mktemp("browser"))) as opened,
    ):
        yield opened


@pytest.fixture
def page(browser):
    """Signed in, on the first page."""
    browser.go()
    browser.script("sessionStorage.clear()")
    browser.driver.refresh()
    browser.sign_in(browser.server.key)
    browser.sees("Sandboxes")
    yield browser
    assert browser.console_errors() == []
    browser.driver.get("about:blank")
    browser.server.delete_all()


def test_the_page_is_served_under_a_strict_policy_and_holds_no_data(server):
    reply = server.client(None).request("GET", "/")
    policy = reply.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert not re.search(r"unsafe|\*|https?:", policy)
    assert reply.status == 200 and b"//" not in reply.body
    assert server.request("GET", "/dashboard/..%2Fapi-key").status == 404


def test_it_needs_a_key_and_shows_only_that_keys_work(page):
    page.server.run(page.server.create(name="first-keys-own"), command="echo first-keys-run")
    page.sees("first-keys-own", "first-keys-run")
    page.click("Sign out")
    page.sign_in("wrong")
    page.sees("the API key is wrong")
    assert "first-keys" not in page.text()
    page.sign_in(page.server.new_tenant().key)
    page.sees("This key has no sandboxes", "No runs are remembered")
    assert page.driver.get_cookies() == [] and page.script("return localStorage.length") == 0


def test_the_overview_follows_usage_and_keeps_the_focus(page):
    sandbox = page.server.create(name="busy", labels={"team": "data"})
    page.sees("busy", "team=data", "native")
    page.script("arguments[0].focus()", page.find("td a[href*=sandbox]"))
    page.server.run(sandbox, code="held = b'x' * (100 << 20)\nwhile True: pass", background=True, timeout=60)
    gauges = "return [...document.querySelectorAll('meter')].map(meter => meter.value)"
    wait_until(
        lambda: (seen := page.script(gauges)) and seen[0] > 0 and seen[1] > 100 << 20, "usage shows", 60
    )
    page.keys(Keys.ENTER)
    page.click("Stop")
    page.sees("This sandbox is stopped")
    page.click("Start")
    page.find("textarea")
    page.click("Delete")
    page.driver.switch_to.alert.accept()
    page.sees("This key has no sandboxes")


def test_code_runs_from_the_keyboard_and_is_remembered_with_its_chart(page):
    page.go("code")
    page.find("textarea")
    page.keys("import matplotlib.pyplot as p; p.bar(['a'], [2]); p.title('Bars'); print(6 * 7)")
    page.keys(Keys.CONTROL, Keys.ENTER)
    page.sees("exit code 0", "42")
    page.click("Runs")
    page.find("td a[href*='#/run/']").click()
    page.sees("p.title('Bars')", "42", "Attempts", "native")
    chart = page.find("main img[alt=Bars]")
    wait_until(lambda: chart.get_property("naturalWidth") > 100, "the chart is drawn")


def test_a_sandbox_keeps_variables_and_a_run_can_be_cancelled(page):
    page.click("New sandbox")
    page.find("textarea").clear()
    page.find("textarea").send_keys("n = 41; print('waiting', n); import time; time.sleep(50)")
    page.click("Run")
    page.sees("waiting 41")
    page.click("Cancel")
    page.sees("Cancelled")
    page.find("textarea").clear()
    page.find("textarea").send_keys("n + 1000")
    page.click("Run")
    page.sees("1041", "state kept")


def test_what_a_sandbox_says_stays_text(page):
    sandbox = page.server.create(labels={MARKUP: MARKUP})
    code = f"""# {MARKUP}
class Rich:
    def _repr_html_(self): return {MARKUP!r}
    def __repr__(self): return {MARKUP!r}
print({MARKUP!r}); display(Rich()); open({MARKUP!r}, 'w').write({MARKUP!r}); raise ValueError({MARKUP!r})"""
    page.server.run(sandbox, code=code, context="default")
    for label, times in [("Overview", 3), (f"# {MARKUP}", 10), (sandbox, 0), ("Files", 1), (MARKUP, 2)]:
        page.click(label)
        wait_until(lambda times=times: page.text().count(MARKUP) >= times, f"{label} is shown")
        assert page.all("#canary") == []


def test_files_are_browsed_uploaded_downloaded_and_deleted(page, tmp_path):
    sandbox = page.server.create()
    page.server.sh(sandbox, "mkdir 'a b#?%'")
    page.go(f"sandbox/{sandbox}/files")
    page.click("a b#?%/")
    page.sees("This folder is empty")
    (tmp_path / "größe+1.txt").write_text("forty-two ✓")
    page.find("input[type=file]").send_keys(str(tmp_path / "größe+1.txt"))
    page.click("größe+1.txt")
    page.sees("forty-two ✓")
    page.click("Download")
    wait_until((page.downloads / "größe+1.txt").exists, "the download is saved")
    assert (page.downloads / "größe+1.txt").read_text() == "forty-two ✓"
    page.click("Delete file")
    page.driver.switch_to.alert.accept()
    page.sees("This folder is empty")


def test_the_terminal_runs_a_shell_that_ends_with_the_page(page):
    sandbox = page.server.create()
    page.go(f"sandbox/{sandbox}/terminal")
    page.find(".xterm-helper-textarea")
    page.keys("echo sum $((6 * 7)) $TERM\n")
    page.sees("sum 42 xterm-256color")
    page.keys(Keys.SHIFT, Keys.TAB)
    assert page.driver.switch_to.active_element.tag_name != "textarea"
    page.click("Files")
    processes = f"/v1/sandboxes/{sandbox}/processes"
    wait_until(lambda: page.server.call("GET", processes)["items"][0]["state"] == "ended", "the shell ends")


def test_a_service_has_a_link_that_works(page):
    sandbox = page.server.create()
    fields = {"command": "python3 -m http.server $PORT", "port": 8000, "files": {"index.html": "hello"}}
    page.server.call("POST", f"/v1/sandboxes/{sandbox}/services", fields)
    page.go(f"sandbox/{sandbox}/services")
    url = page.find("td a[rel~=noopener]").get_property("href")
    assert url.startswith(page.server.url)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        assert reply.read() == b"hello"
    page.click("Show")
    page.sees("GET / HTTP")
    page.click("Stop service")
    page.sees("No services are running")


def test_it_is_light_or_dark_as_the_system_is(page):
    brightness = {}
    for scheme in ("dark", "light"):
        page.use_scheme(scheme)
        colour = page.script("return getComputedStyle(document.body).backgroundColor")
        brightness[scheme] = sum(map(int, re.findall(r"\d+", colour)))
    assert brightness["dark"] < 100 and brightness["light"] > 700
