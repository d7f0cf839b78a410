"""Two network namespaces joined by a veth pair, with no route to any real network.

One plays the host on which Sandlot runs. The other plays the outside, with public and private addresses. Each
runs this file as a program: `network_namespaces.py ADDRESS...` echoes TCP and UDP on port 7000 of every
address, and answers DNS queries for NAMES on the first.
"""

import contextlib
import socket
import subprocess
import sys
import threading
from pathlib import Path

HOST = "198.51.100.1"
PUBLIC = "198.51.100.2"
PRIVATE = "10.99.0.2"
PUBLIC6 = "2001:db8::2"
PRIVATE6 = "fd99::2"
PORT = 7000
NAMES = {"www.example.test": PUBLIC, "inner.example.test": PRIVATE, "host.example.test": HOST}


class IsolatedNetwork:
    """Put `prefix` before a command to run it in the host's namespace.

    That has a /dev/net/tun of its own, with the permissions `tun_mode`. Closing `stack` removes everything.
    """

    def __init__(self, stack, folder, tun_mode):
        self.stack = stack
        host, outside = (
            self._start("unshare", "--mount", "--net", "sh", "-c", "echo; exec cat").pid for _ in range(2)
        )
        self.prefix = ["nsenter", "-t", str(host), "--mount", "--net"]
        outside_prefix = ["nsenter", "-t", str(outside), "--net"]
        (folder / "resolv.conf").write_text(f"nameserver {PUBLIC}\n")
        set_up_host = f"""
            mount --bind {folder}/resolv.conf /etc/resolv.conf
            mount -t tmpfs tmpfs /dev/net; mknod -m {tun_mode} /dev/net/tun c 10 200
            ip link add near type veth peer name far netns {outside}
            ip link set lo up; ip link set near up
            ip address add {HOST}/24 dev near; ip address add 2001:db8::1/64 dev near nodad
            ip address add fd99::1/64 dev near nodad; ip route add default via {PUBLIC}"""
        set_up_outside = f"""
            ip link set far up; ip address add {PUBLIC}/24 dev far; ip address add {PRIVATE}/32 dev far
            ip address add {PUBLIC6}/64 dev far nodad; ip address add {PRIVATE6}/64 dev far nodad"""
        subprocess.run([*self.prefix, "sh", "-ec", set_up_host], check=True)
        subprocess.run([*outside_prefix, "sh", "-ec", set_up_outside], check=True)
        program = [sys.executable, str(Path(__file__).resolve())]
        self._start(*outside_prefix, *program, PUBLIC, PRIVATE, PUBLIC6, PRIVATE6)
        self._start(*self.prefix, *program, "127.0.0.1", HOST)

    def _start(self, *command):
        child = self.stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert child.stdout.readline(), f"{command} did not start"
        return child


def echo_stream(connection):
    with connection, contextlib.suppress(OSError):
        while data := connection.recv(1 << 16):
            connection.sendall(data)


def answer_query(query):
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1 : at + 1 + query[at]].decode())
        at += 1 + query[at]
    address = NAMES.get(".".join(labels))
    record = b""
    if address and query[at + 2] == 1:
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(address)
    flags = bytes([0x81, 0x80 if address else 0x83])
    return query[:2] + flags + bytes([0, 1, 0, bool(record), 0, 0, 0, 0]) + query[12 : at + 5] + record


def serve_streams(listener):
    while True:
        in_background(echo_stream, listener.accept()[0])


def serve_datagrams(listener, answer):
    while True:
        data, sender = listener.recvfrom(1 << 16)
        listener.sendto(answer(data), sender)


def in_background(function, *args):
    threading.Thread(target=function, args=args, daemon=True).start()


def bound(address, port, kind):
    listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    listener.bind((address, port))
    if kind == socket.SOCK_STREAM:
        listener.listen()
    return listener


if __name__ == "__main__":
    in_background(serve_datagrams, bound(sys.argv[1], 53, socket.SOCK_DGRAM), answer_query)
    for own in sys.argv[1:]:
        in_background(serve_streams, bound(own, PORT, socket.SOCK_STREAM))
        in_background(serve_datagrams, bound(own, PORT, socket.SOCK_DGRAM), bytes)
    print(flush=True)
    sys.stdin.read()
