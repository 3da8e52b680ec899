"""Servers for tests. `http` and `live_http` are httpx clients that take paths such as "/ops"."""

from contextlib import ExitStack

import httpx
import pytest
from starlette.testclient import TestClient

from service.app import create_app
from service.launch import running_server
from service.settings import Settings


@pytest.fixture(scope="session")
def http(tmp_path_factory):
    """The app in this process, at default settings, as any ASGI server would run it."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"))
    with TestClient(create_app(settings), base_url="http://localhost") as client:
        yield client


@pytest.fixture
def make_http(tmp_path):
    """Makes an app in this process with other settings: `make_http(max_work=100)`."""
    with ExitStack() as clients:

        def make(**settings):
            app = create_app(Settings(**{"data_dir": tmp_path / "data", **settings}))
            return clients.enter_context(TestClient(app, base_url="http://localhost"))

        yield make


@pytest.fixture(scope="session")
def server():
    """A real `ndops serve` with one worker. For other flags, use `running_server` itself."""
    with running_server("--workers=1") as running:
        yield running


@pytest.fixture(scope="session")
def live_http(server):
    with httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client:
        yield client
