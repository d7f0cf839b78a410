"""Daytona's own SDK, pointed at a server of ours. Left to itself it would call the hosted service."""

import importlib.metadata
import os

import daytona

assert importlib.metadata.version("daytona").startswith("0."), "from 2.0 on, the SDK ignores DAYTONA_API_URL"


def environment(server):
    assert server.url.startswith("http://127.0.0.1:")
    return {
        "DAYTONA_API_URL": f"{server.url}/api",
        "DAYTONA_API_KEY": server.key,
        "DAYTONA_OTEL_ENABLED": "false",
        "LANGSMITH_TRACING": "false",
        "no_proxy": "127.0.0.1",
        "NO_PROXY": "127.0.0.1",
    }


def connect(server, key=None, kind=daytona.Daytona):
    settings = environment(server)
    os.environ.update({name: settings[name] for name in settings if "proxy" not in name.lower()})
    return kind(daytona.DaytonaConfig(api_url=settings["DAYTONA_API_URL"], api_key=key or server.key))
