import pytest

from tests.support.model_server import ModelServer, whole
from tests.support.serving import served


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
