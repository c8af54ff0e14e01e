import pytest

from onceward import Ledger
from tests.integrations.drivers import QUIET
from tests.integrations.shop import Shop


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def ledger(shop):
    async with Ledger.open("sqlite://", now=lambda: shop.now) as opened:
        yield opened
