"""What points E2B's SDKs at a server of the tests' own. Left alone, they would call E2B's service."""

import contextlib
import os

import pytest


def settings_for(server):
    # The domain is only for an address that the server failed to give.
    return {
        "E2B_API_URL": server.url,
        "E2B_SANDBOX_URL": server.url,
        "E2B_API_KEY": server.key,
        "E2B_DOMAIN": "localhost",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }


def is_conflicting(name):
    return name.startswith("E2B_") or name.lower().endswith("_proxy")


def environment_for(server):
    return {name: value for name, value in os.environ.items() if not is_conflicting(name)} | settings_for(
        server
    )


@contextlib.contextmanager
def pointed_at(server):
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(is_conflicting, list(os.environ)):
            patch.delenv(name)
        for name, value in settings_for(server).items():
            patch.setenv(name, value)
        yield


def fetch_host(server, host, path="/", headers=None):
    """Asks the server for what get_host named, as a client would whose resolver knows *.localhost."""
    assert host.endswith(f".localhost:{server.port}")
    return server.client(None).request("GET", path, headers={"Host": host} | (headers or {}))
