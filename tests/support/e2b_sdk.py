"""Points E2B's official SDKs at a test's server. By default they would call the hosted service."""

import contextlib
import os

import pytest


def settings_for(server):
    # The SDK falls back on E2B_DOMAIN if a reply of the server names no domain.
    return {
        "E2B_API_URL": server.url,
        "E2B_SANDBOX_URL": server.url,
        "E2B_API_KEY": server.key,
        "E2B_DOMAIN": "localhost",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }


def is_conflicting(name):
    """Whether this environment variable could send the SDK's traffic to another address."""
    return name.startswith("E2B_") or name.lower().endswith("_proxy")


def environment_for(server):
    return {name: value for name, value in os.environ.items() if not is_conflicting(name)} | settings_for(
        server
    )


@contextlib.contextmanager
def pointed_at(server):
    """Within this, E2B's SDKs in this process are clients of `server`."""
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(is_conflicting, list(os.environ)):
            patch.delenv(name)
        for name, value in settings_for(server).items():
            patch.setenv(name, value)
        yield


def fetch_host(server, host, path="/", headers=None):
    """Requests `path` from a name that the SDK's `get_host` gave, without resolving *.localhost."""
    assert host.endswith(f".localhost:{server.port}")
    return server.client(None).request("GET", path, headers={"Host": host} | (headers or {}))
