"""Web servers on loopback for sandboxes to reach."""

import contextlib

import pytest

from support.web_servers import Origin


@pytest.fixture
def new_origin():
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(Origin(**options)))


@pytest.fixture
def origin(new_origin):
    return new_origin()
