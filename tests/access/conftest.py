import pytest

from tests.access.helpers import ORIGIN, SHOP, Provider
from tests.support.model_server import ModelServer
from tests.support.serving import served


@pytest.fixture(scope="session")
def provider():
    with ModelServer() as server:
        yield Provider(server)


@pytest.fixture(scope="module")
def _shop(tmp_path_factory, provider):
    folder = tmp_path_factory.mktemp("shop")
    env = provider.env | {"ONCEWARD_GUESTS": "true", "ONCEWARD_ALLOWED_ORIGINS": f"{ORIGIN}/"}
    env |= {"ONCEWARD_DATABASE_URL": f"sqlite:///{folder}/state.db"}
    with served(folder, SHOP, ONCEWARD_GUEST_REQUESTS_PER_MINUTE="1000", **env) as api:
        api.store = env["ONCEWARD_DATABASE_URL"]
        yield api


@pytest.fixture
def api(_shop):
    """One server for the tests of a file that leave it running."""
    _shop.cookies.clear()
    return _shop
