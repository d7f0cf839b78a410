"""A fake model: a chat completions endpoint on loopback that gives prepared replies in order."""

import http.server
import json
import threading

from support.program import TIMEOUT_SECONDS

HANG = object()
HANG_UP = object()


def block(code, language="bash"):
    return f"```{language}\n{code}\n```\n"


def truncated(text):
    """A reply that met the endpoint's limit on tokens."""
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": "length"}]}


class ScriptedModel(http.server.ThreadingHTTPServer):
    """`will_say` sets the replies: each is a message's text, a (status, body), HANG or HANG_UP.

    `asked` lists each request as (path, headers, body). `caller_hung_up` is set when a HANG is abandoned.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.will_say()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def will_say(self, *replies):
        self.replies, self.asked, self.caller_hung_up = list(replies), [], threading.Event()

    def told(self, number):
        """The last message that the model was sent in request `number`."""
        return self.asked[number][2]["messages"][-1]["content"]

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    timeout = TIMEOUT_SECONDS

    def do_POST(self):
        model, caller_hung_up = self.server, self.server.caller_hung_up
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = model.replies.pop(0) if model.replies else HANG
        model.asked.append((self.path, self.headers, body))
        if reply is HANG:
            self.rfile.read(1)
            caller_hung_up.set()
        if reply in (HANG, HANG_UP):
            return
        status, content = (
            reply if isinstance(reply, tuple) else (200, {"choices": [{"message": {"content": reply}}]})
        )
        data = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
