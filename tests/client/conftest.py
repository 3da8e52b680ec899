import asyncio
import functools
import inspect

import pytest

import ndops


class Awaiting:
    """An `AsyncClient` that is called as a `Client` is, so that one test serves both."""

    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not callable(member):
            return Awaiting(member, self._runner)

        @functools.wraps(member)
        def call(*args, **kwargs):
            work = member(*args, **kwargs)
            assert inspect.iscoroutine(work)
            return self._runner.run(work)

        return call


@pytest.fixture(params=["blocking", "async"])
def connect(request):
    clients = []
    with asyncio.Runner() as runner:

        def make(*args, **kwargs):
            if request.param == "blocking":
                clients.append(ndops.Client(*args, **kwargs))
            else:
                clients.append(Awaiting(ndops.AsyncClient(*args, **kwargs), runner))
            return clients[-1]

        yield make
        for client in clients:
            client.close()


@pytest.fixture
def client(connect, server):
    return connect(server.url)
