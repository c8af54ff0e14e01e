import pytest

from tests.support.model_server import ModelServer, says, whole
from tests.support.serving import RELAY, served


@pytest.fixture(scope="package")
def _shared(tmp_path_factory):
    with ModelServer() as backend, served(tmp_path_factory.mktemp("app"), BANK=backend.url) as api:
        backend.otherwise = whole({})
        yield api, backend


@pytest.fixture
def api(_shared):
    """One server for the tests that leave it running."""
    _shared[0].cookies.clear()
    return _shared[0]


@pytest.fixture
def sent(_shared):
    """The backend that receives the server's payments."""
    _shared[1].requests.clear()
    return _shared[1]


@pytest.fixture(scope="package")
def _relaying(tmp_path_factory):
    with ModelServer() as model:
        settings = {"OPENAI_BASE_URL": model.url, "PASSES": "yes"}
        with served(tmp_path_factory.mktemp("relay"), RELAY, **settings) as api:
            yield api, model


@pytest.fixture
def relay(_relaying):
    """A server whose orchestrator passes replies on, and the model that its worker asks."""
    _relaying[1].requests.clear()
    _relaying[1].otherwise = says("Noted.")
    return _relaying
