"""The messages and calls between the two ends of a remote sandbox. docs/recovery.md describes both.

A message is one line of ASCII, because a service may carry nothing else. It is numbered and checksummed, so
a line that comes twice or damaged is dropped, and one that never comes breaks the session.
"""

from __future__ import annotations

import binascii
import contextlib
import errno
import io
import itertools
import json
import os
import queue
import select
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

Message = dict[str, Any]
Answer = tuple[Message, Iterable[bytes]]

PIECE_BYTES = 96 << 10
WINDOW_BYTES = 4 * PIECE_BYTES  # a service may drop output for a reader that is far behind
MAX_LINE_BYTES = 1 << 20

# Without cgroups, the memory limit counts the whole of each stack.
threading.stack_size(512 << 10)


class SessionLost(Exception):
    """The other end can no longer be reached."""


def start_thread(function: Callable[..., object], *arguments: object) -> None:
    """The thread is never joined, and ends quietly if the session is lost."""

    def run() -> None:
        with contextlib.suppress(SessionLost):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


def write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def is_readable(fd: int, seconds: float | None = 0) -> bool:
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return bool(poll.poll(None if seconds is None else seconds * 1000))


def in_pieces(parts: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for part in parts:
        pending += part
        while len(pending) >= PIECE_BYTES:
            yield bytes(pending[:PIECE_BYTES])
            del pending[:PIECE_BYTES]
    if pending:
        yield bytes(pending)


class Session:
    """One end of the session. Users add to `handlers`, for one-way messages, and `services`, for calls.

    A call or its answer can carry a blob: bytes of any length, sent ahead of it in pieces.
    """

    def __init__(self, input_fd: int, output_fd: int, side: str) -> None:
        # A handler runs on the one thread that reads, so it must neither wait nor send.
        self.handlers: dict[str, Callable[[Message, bytes], None]] = {
            "piece": self._take_piece,
            "call": lambda call, _: start_thread(self._answer, call, self._take_blob(call)),
            "answer": lambda answer, _: self._waiting[answer["id"]].put(answer),
            "heartbeat": lambda message, payload: None,
            "ask_receipt": lambda *_: start_thread(self.send, "receipt"),
        }
        # Each call of a service gets a thread of its own. Its OSError is raised at the calling end.
        self.services: dict[str, Callable[[Message, IO[bytes]], Answer]] = {"ping": lambda *_: ({}, ())}
        self.broken = False
        self.write: Callable[[bytes], None] = lambda line: write_all(output_fd, line)
        self.window_bytes = WINDOW_BYTES  # how far this end may send ahead, in each blob and each forwarder
        self._input_fd = input_fd
        self._side = side
        self._ids = itertools.count()
        self._sending = threading.Lock()
        self._sent = 0
        self._waiting: dict[str, queue.SimpleQueue[Message | None]] = {}
        self._blobs: dict[str, IO[bytes]] = {}

    def new_id(self) -> str:
        return f"{self._side}{next(self._ids)}"

    def send(self, kind: str, payload: bytes = b"", /, **fields: object) -> None:
        head = json.dumps({"kind": kind, **fields}).encode()
        with self._sending:
            self._sent += 1
            body = b"%d|%b|%b" % (self._sent, binascii.b2a_base64(payload, newline=False), head)
            try:
                self.write(b"%08x%b\n" % (binascii.crc32(body), body))
            except OSError as error:
                raise SessionLost from error

    def notify(self, service: str, arguments: Message, blob: Iterable[bytes] = ()) -> None:
        """Calls a service of the other end, and expects no answer."""
        self.send("call", service=service, arguments=arguments, blob=self._send_blob(blob))

    def call(self, service: str, arguments: Message, blob: Iterable[bytes] = ()) -> tuple[Message, IO[bytes]]:
        name = self.new_id()
        waiting = self._waiting[name] = queue.SimpleQueue()
        try:
            if self.broken:
                raise SessionLost
            self.send("call", service=service, arguments=arguments, blob=self._send_blob(blob), id=name)
            answer = waiting.get()
        finally:
            del self._waiting[name]
        if answer is None:
            raise SessionLost
        if "errno" in answer:
            raise OSError(answer["errno"], answer["message"])
        return answer["result"], self._take_blob(answer)

    def serve(self, timeout_s: float | None) -> str:
        """Handles messages until the session breaks, and returns the cause."""
        try:
            return self._read(timeout_s)
        except Exception as error:
            return f"it sent what could not be taken ({type(error).__name__})"
        finally:
            self.broken = True
            for waiting in list(self._waiting.values()):
                waiting.put(None)

    def _read(self, timeout_s: float | None) -> str:
        received = 0
        rest = b""
        # The host times the wait for the first message.
        while is_readable(self._input_fd, timeout_s if received else None):
            data = os.read(self._input_fd, MAX_LINE_BYTES)
            if not data:
                return "its stream ended"
            *lines, rest = (rest[-MAX_LINE_BYTES:] + data).split(b"\n")
            for line in lines:
                if line[:8] != b"%08x" % binascii.crc32(line[8:]) or b"|" not in line:
                    continue
                number, payload, head = line[8:].split(b"|", 2)
                if int(number) > received + 1:
                    return "a part of its stream was lost"
                if int(number) > received:
                    received += 1
                    message = json.loads(head)
                    self.handlers[message["kind"]](message, binascii.a2b_base64(payload))
        return f"it was silent for {timeout_s:g} s"

    def _send_blob(self, parts: Iterable[bytes]) -> str:
        name = self.new_id()
        for count, piece in enumerate(in_pieces(parts), 1):
            self.send("piece", piece, blob=name)
            if count % (self.window_bytes // PIECE_BYTES) == 0:
                self.call("ping", {})
        return name

    def _take_piece(self, message: Message, piece: bytes) -> None:
        blob = self._blobs.setdefault(message["blob"], io.BytesIO())
        blob.write(piece)
        if isinstance(blob, io.BytesIO) and blob.tell() > WINDOW_BYTES:
            import tempfile

            self._blobs[message["blob"]] = spool = tempfile.TemporaryFile()  # noqa: SIM115
            spool.write(blob.getvalue())

    def _take_blob(self, message: Message) -> IO[bytes]:
        blob = self._blobs.pop(message["blob"], io.BytesIO())
        blob.seek(0)
        return blob

    def _answer(self, call: Message, blob: IO[bytes]) -> None:
        try:
            with blob:
                result, parts = self.services[call["service"]](call["arguments"], blob)
            answer: Message = {"result": result, "blob": self._send_blob(parts)}
        except OSError as error:
            answer = {"errno": error.errno, "message": error.strerror}
        except Exception as error:  # or the caller would wait for ever
            answer = {"errno": errno.EAGAIN, "message": f"the link's other end met a {type(error).__name__}"}
        if "id" in call:
            self.send("answer", id=call["id"], **answer)
