"""Top-level await. The event loop runs only while such a cell does, so other cells may start their own."""

from __future__ import annotations

import sys
from types import CodeType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

CO_COROUTINE = 0x80

# The last loop is in use. The others came through a fork: closing one would change a shared epoll set.
_loops: list[AbstractEventLoop] = []


def is_needed(codes: list[CodeType]) -> bool:
    return any(code.co_flags & CO_COROUTINE for code in codes)


def run(codes: list[CodeType], global_names: dict[str, Any], local_names: Any) -> Any:
    import asyncio

    # The exception is handed out as a value, which keeps asyncio's frames out of its traceback.
    async def evaluate() -> tuple[Any, BaseException | None]:
        value = None
        try:
            for code in codes:
                value = eval(code, global_names, local_names)
                if code.co_flags & CO_COROUTINE:
                    value = await value
        except BaseException as error:
            return None, error
        return value, None

    if not _loops or _loops[-1].is_closed():
        replace_loop()
    loop = _loops[-1]
    asyncio.set_event_loop(loop)
    task = loop.create_task(evaluate())
    try:
        value, error = loop.run_until_complete(task)
    except BaseException as stop:
        # An interrupt stops the loop and not the task, which would carry on during the next await.
        task.cancel()
        cancelled = None if loop.is_running() else loop.run_until_complete(task)[1]
        value, error = None, stop.with_traceback(cancelled.__traceback__ if cancelled else None)
    if error is not None:
        raise error
    return value


def replace_loop() -> None:
    """Makes a new event loop. A standby needs one, since it closed the sockets that wake the old loop."""
    if asyncio := sys.modules.get("asyncio"):
        _loops.append(asyncio.new_event_loop())
        asyncio.set_event_loop(_loops[-1])
