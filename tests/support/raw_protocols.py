"""E2B's and Daytona's protocols without their SDKs, for what no SDK would do: stall, or send too much."""

import json
import struct


def envelope(message):
    """One message framed for a streaming call of the Connect protocol, which E2B uses."""
    data = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", 0, len(data)) + data


def read_envelope(response):
    _, size = struct.unpack(">BI", response.read(5))
    return json.loads(response.read(size))


class E2BSandbox:
    def __init__(self, server):
        made = server.call("POST", "/sandboxes", {"templateID": "base", "timeout": 300})
        self.id = made["sandboxID"]
        self.client = server.client(None)
        self.headers = {"E2b-Sandbox-Id": self.id, "X-Access-Token": made["envdAccessToken"]}

    def post(self, path, body):
        return self.client.request("POST", path, body, self.headers)

    def open_stream(self, method, message):
        """Calls a streaming method of the process service, and returns the connection."""
        headers = self.headers | {"Content-Type": "application/connect+json"}
        return self.client.send("POST", f"/process.Process/{method}", envelope(message), headers)


def toolbox(sandbox):
    """The path of Daytona's API for what is inside `sandbox`."""
    return f"/api/toolbox/{sandbox}"


def open_websocket(server, path):
    """The socket of an accepted WebSocket, with no frame read yet."""
    connection = server.connect()
    headers = {
        "Authorization": f"Bearer {server.key}",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }
    connection.request("GET", path, headers=headers)
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += (byte := connection.sock.recv(1))
        assert byte, head
    assert head.startswith(b"HTTP/1.1 101"), head
    return connection.sock


def text_frame(data):
    """A WebSocket text frame from a client. Its mask is zero, which leaves the data as it is."""
    if len(data) < 126:
        size = struct.pack("B", 0x80 | len(data))
    else:
        size = (
            struct.pack(">BH", 0xFE, len(data))
            if len(data) < 1 << 16
            else struct.pack(">BQ", 0xFF, len(data))
        )
    return b"\x81" + size + bytes(4) + data


def read_until(sock, wanted):
    """What the server sends, until that holds `wanted` or the connection ends."""
    received = b""
    while wanted not in received and (data := sock.recv(1 << 16)):
        received += data
    return received
