"""Fixtures that put a module's sandboxes on the back end that its BACKEND names.

The module imports these, and with them whichever tests of other modules are to be run again there.
"""

import contextlib
from functools import partial

import pytest

from support.server import Server

__all__ = ["open_sandlot", "shared_server"]


@pytest.fixture(scope="module")
def open_sandlot(request, open_sandlot):
    return partial(open_sandlot, backend=request.module.BACKEND)


@pytest.fixture(scope="module")
def shared_server(open_sandlot):
    with open_sandlot() as instance, contextlib.closing(Server(instance, "--pool", "1")) as running:
        yield running
