from contextlib import ExitStack

import pytest

from tests.gateway.support import Shop, running_gateway, write_config


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def new_shop(tmp_path, stack):
    def start(name="shop", generation="stateless"):
        return stack.enter_context(Shop(tmp_path / name).served(generation))

    return start


@pytest.fixture
def upstream(new_shop, request):
    return new_shop(generation=getattr(request, "param", "stateless"))


@pytest.fixture
def start_gateway(tmp_path, stack):
    def start(servers, env=None, **more):
        config = write_config(tmp_path, servers, **more)
        return stack.enter_context(running_gateway(config, env or {}))

    return start


@pytest.fixture
def gateway_for(upstream, start_gateway):
    """Starts a gateway before `upstream`, with these settings for the tool `pay`."""

    def start(**pay):
        entry = {"url": upstream.url, "trust_annotations": True}
        return start_gateway({"shop": entry | {"tools": {"pay": pay} if pay else {}}})

    return start
