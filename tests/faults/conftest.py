import pytest

from tests.faults.worker import World


@pytest.fixture
def world(store, backend):
    return World(store, backend.url)


@pytest.fixture
async def runtime(world):
    async with await world.runtime() as running:
        yield running
