"""Claude Code and Codex, as npm installs them, each with `sandlot mcp` and a scripted model on loopback.

`converse` runs this file as a program, in a network namespace that has only loopback.
"""

import http.server
import json
import subprocess
import sys
import threading
from typing import NamedTuple

from support.program import ROOT

MODULES = ROOT / "node_modules"
NODE = MODULES / ".bin/node"
MADE_UP_KEY = "made-up-key"
TIMEOUT_SECONDS = 240


class ToolResult(NamedTuple):
    """What the model was sent as one tool's result."""

    text: str
    images: list


class ClaudeCode:
    @staticmethod
    def launch(url, server):
        settings = {"mcpServers": {"sandlot": {"command": server[0], "args": server[1:]}}}
        command = [NODE, MODULES / "@anthropic-ai/claude-code/cli-wrapper.cjs", "--print", "Go."]
        command += ["--strict-mcp-config", "--mcp-config", json.dumps(settings)]
        command += ["--allowedTools", "mcp__sandlot", "--permission-mode", "default"]
        env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": MADE_UP_KEY}
        # Otherwise the model must look each tool up before it may call it.
        env["ENABLE_TOOL_SEARCH"] = "false"
        return command, env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    @staticmethod
    def tools(request):
        names = [tool["name"] for tool in request.get("tools", [])]
        return [name.removeprefix("mcp__sandlot__") for name in names if name.startswith("mcp__sandlot__")]

    @staticmethod
    def results(request):
        blocks = [block for message in request["messages"] for block in as_parts(message["content"])]
        contents = [as_parts(block["content"]) for block in blocks if block["type"] == "tool_result"]
        return [
            ToolResult(text_in(parts), [part["source"]["data"] for part in parts if part["type"] == "image"])
            for parts in contents
        ]

    @staticmethod
    def reply(number, call):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if call:
            block = {
                "type": "tool_use",
                "id": f"call{number}",
                "name": f"mcp__sandlot__{call[0]}",
                "input": {},
            }
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"reply{number}", "type": "message", "role": "assistant", "model": "scripted"}
        return [
            {"type": "message_start", "message": message | {"content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": "tool_use" if call else "end_turn"},
                "usage": usage,
            },
            {"type": "message_stop"},
        ]


class Codex:
    @staticmethod
    def launch(url, server):
        settings = {
            "model": "scripted",
            "model_provider": "scripted",
            "model_providers.scripted.name": "scripted",
            "model_providers.scripted.base_url": f"{url}/v1",
            "model_providers.scripted.env_key": "SCRIPTED_KEY",
            "mcp_servers.sandlot.command": server[0],
            "mcp_servers.sandlot.args": server[1:],
            "mcp_servers.sandlot.required": True,
            "mcp_servers.sandlot.default_tools_approval_mode": "approve",
        }
        command = [NODE, MODULES / "@openai/codex/bin/codex.js", "exec", "--skip-git-repo-check"]
        command += [f"--config={name}={json.dumps(value)}" for name, value in settings.items()]
        return [*command, "Go."], {"SCRIPTED_KEY": MADE_UP_KEY}

    @staticmethod
    def tools(request):
        groups = [tool for tool in request.get("tools", []) if tool.get("name") == "mcp__sandlot"]
        return [tool["name"] for group in groups for tool in group["tools"]]

    @staticmethod
    def results(request):
        outputs = [
            as_parts(item["output"]) for item in request["input"] if item["type"] == "function_call_output"
        ]
        return [
            ToolResult(
                text_in(parts), [part["image_url"].partition(",")[2] for part in parts if "image_url" in part]
            )
            for parts in outputs
        ]

    @staticmethod
    def reply(number, call):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if call:
            item = {"type": "function_call", "call_id": f"call{number}", "namespace": "mcp__sandlot"}
            item |= {"name": call[0], "arguments": json.dumps(call[1])}
        return [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"reply{number}"}},
        ]


CLIENTS = {"claude-code": ClaudeCode, "codex": Codex}


def as_parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_in(parts):
    return "\n".join(part["text"] for part in parts if "text" in part)


class Model(http.server.BaseHTTPRequestHandler):
    """A fake model that asks for the tool calls in `server.calls`, one in each reply.

    `server.latest` is the last request that offered Sandlot's tools.
    """

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        client, calls = self.server.client, self.server.calls
        number = len(calls)
        if client.tools(request):
            self.server.latest = request
            number = len(client.results(request))
        events = client.reply(number, calls[number] if number < len(calls) else None)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())


def converse(sandlot, name, calls, *flags):
    """Returns the names of the tools that the model was offered, and what it was told of each call."""
    server = [str(word) for word in (sandlot.program, "mcp", "--state-dir", sandlot.state_dir, *flags)]
    script = json.dumps({"name": name, "calls": calls, "server": server})
    inside = 'ip link set lo up && exec "$@"'
    program = ["env", f"PYTHONPATH={ROOT}/tests", sys.executable, "-B", "-m", __name__]
    done = sandlot.outside(
        "unshare", "--net", "sh", "-c", inside, "sh", *program, input=script, timeout=TIMEOUT_SECONDS + 30
    )
    assert done.returncode == 0, done.stderr
    request = json.loads(done.stdout)
    return CLIENTS[name].tools(request), CLIENTS[name].results(request)


def main(name, calls, server):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        model.client, model.calls = CLIENTS[name], calls
        threading.Thread(target=model.serve_forever, daemon=True).start()
        command, env = model.client.launch(f"http://127.0.0.1:{model.server_port}", server)
        subprocess.run(
            ["env", "--unset=PYTHONPATH", *map("=".join, env.items()), *command],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )
        print(json.dumps(model.latest))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
