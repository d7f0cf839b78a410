"""Points Daytona's official SDK at a test's server. By default it would call the hosted service."""

import contextlib
import importlib.metadata
import os

import pytest

assert importlib.metadata.version("daytona").startswith("0."), "from 2.0 on, the SDK ignores DAYTONA_API_URL"


def is_conflicting(name):
    """Whether this environment variable could send the SDK's traffic to another address."""
    return name.startswith(("DAYTONA_", "LANGSMITH_", "LANGCHAIN_")) or name.lower().endswith("_proxy")


def settings(server):
    assert server.url.startswith("http://127.0.0.1:")
    return {
        "DAYTONA_API_URL": f"{server.url}/api",
        "DAYTONA_API_KEY": server.key,
        "DAYTONA_OTEL_ENABLED": "false",
    }


def environment(server):
    return {name: value for name, value in os.environ.items() if not is_conflicting(name)} | settings(server)


@contextlib.contextmanager
def daytona_pointed_at(server):
    """Within this, `Daytona()` is a client of `server`."""
    with pytest.MonkeyPatch.context() as patch:
        for name in set(os.environ) - set(environment(server)):
            patch.delenv(name)
        for name, value in settings(server).items():
            patch.setenv(name, value)
        yield
