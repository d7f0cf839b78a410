"""Headless Chromium on the dashboard of a real server. It can resolve no name, so it stays on loopback."""

import os
import shutil

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from support.program import TIMEOUT_SECONDS, wait_until

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1200,900",
]


class Browser:
    def __init__(self, server, folder):
        self.server = server
        self.downloads = folder / "downloads"
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        for flag in [*FLAGS, *as_root, f"--user-data-dir={folder / 'profile'}"]:
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(self.downloads)})
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        options.ignore_local_proxy_environment_variables()
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)

    def close(self):
        self.driver.quit()

    def go(self, place=""):
        self.driver.get(f"{self.server.url}/#/{place}")

    def sign_in(self, key):
        self.find("#key").send_keys(key + "\n")

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector):
        return wait_until(lambda: self.all(selector), f"{selector} is on the page", TIMEOUT_SECONDS)[0]

    def script(self, source, *args):
        return self.driver.execute_script(source, *args)

    def text(self):
        return self.script("return document.body.innerText")

    def sees(self, *texts):
        try:
            wait_until(lambda: all(text in self.text() for text in texts), "it is shown", TIMEOUT_SECONDS)
        except AssertionError:
            raise AssertionError(f"{texts} never appeared in:\n{self.text()}") from None

    def click(self, label):
        """Clicks the link or button that reads `label`."""

        def try_once():
            try:
                found = [node for node in self.all("a, button") if node.text == label]
                return found and not found[-1].click()
            except StaleElementReferenceException:
                return False

        wait_until(try_once, f"{label} can be clicked", TIMEOUT_SECONDS)

    def keys(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def use_scheme(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def console_errors(self):
        """The errors that scripts and the content security policy have logged since the last call."""
        entries = self.driver.get_log("browser")
        return [
            entry["message"]
            for entry in entries
            if entry["level"] == "SEVERE" and entry["source"] != "network"
        ]
