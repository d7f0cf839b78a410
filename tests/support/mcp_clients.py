"""Two MCP clients: the official Python one made synchronous, and one that sends raw JSON-RPC lines."""

import contextlib
import functools
import json
import queue
import threading

import anyio.from_thread
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from support.program import ROOT, TIMEOUT_SECONDS

MODERN = "2026-07-28"
LEGACY = "2025-11-25"
# Debian's own Node.js is too old for the official clients.
NODE = ROOT / "node_modules/.bin/node"


def text_of(result):
    return result.content[0].text


def blocks_of(result, kind):
    return [block for block in result.content if block.type == kind]


class Agent:
    """The official client, as `over_stdio` and `over_http` give it."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def start(self, tool, /, on_progress=None, **arguments):
        """A future for the tool's result. Cancelling it cancels the call."""
        call = functools.partial(self.client.call_tool, tool, arguments, TIMEOUT_SECONDS, on_progress)
        return self.portal.start_task_soon(call)

    def call(self, tool, /, **arguments):
        return self.start(tool, **arguments).result()

    def ok(self, tool, /, **arguments):
        """The text of a call that has to succeed."""
        result = self.call(tool, **arguments)
        assert not result.is_error, text_of(result)
        return text_of(result)

    def fails(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error, text_of(result)
        return text_of(result)

    def sh(self, command, **arguments):
        """The command's stdout, with a newline at its end."""
        text = self.ok("sandbox_exec", command=command, **arguments)
        return text.rpartition("Outcome: ok\n")[0].partition("STDOUT:\n")[2]

    def cell(self, code, **arguments):
        return json.loads(text_of(self.call("execute_code_sandbox", code=code, **arguments)))

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def read(self, uri):
        return self.portal.call(self.client.read_resource, str(uri)).contents[0]


@contextlib.contextmanager
def _connect(transport, era):
    client = Client(transport, mode="legacy" if era == LEGACY else "auto")
    with anyio.from_thread.start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        assert client.protocol_version == era
        yield Agent(portal, client)


def over_stdio(sandlot, *flags, era=MODERN, env=None):
    program = StdioServerParameters(
        command=str(sandlot.program), args=["mcp", *map(str, flags)], env=sandlot.env | (env or {})
    )
    return _connect(program, era)


def over_http(server, era=MODERN, key=None):
    @contextlib.asynccontextmanager
    async def transport():
        headers = {"Authorization": f"Bearer {key or server.key}"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False) as http,
            streamable_http_client(server.url + "/mcp", http_client=http) as streams,
        ):
            yield streams

    return _connect(transport(), era)


def request(method, number=1, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def tool_call(tool, number=1, /, **arguments):
    return request("tools/call", number, name=tool, arguments=arguments)


def initialize_request(version=LEGACY):
    return request("initialize", protocolVersion=version, capabilities={})


class RawMcpClient:
    """Starts `sandlot mcp` and exchanges JSON-RPC lines with it, with no handshake or validation."""

    def __init__(self, sandlot, *flags, **options):
        self.process = sandlot.popen("mcp", *flags, stdin=-1, text=False, **options)
        self._lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(ValueError):
            for line in self.process.stdout:
                self._lines.put(line)

    def send(self, message):
        self.process.stdin.write(
            (message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n"
        )
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self._lines.get(timeout=TIMEOUT_SECONDS))

    def ask(self, message):
        self.send(message)
        return self.receive()

    def text(self, tool, /, **arguments):
        return self.ask(tool_call(tool, **arguments))["result"]["content"][0]["text"]
