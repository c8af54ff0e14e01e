import pytest

from tests.support.platforms import running_platform


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    """One for the tests of a module that leave it running. It may reach one loopback address."""
    with running_platform(
        tmp_path_factory.mktemp("p"), "--allow-network", "127.0.0.1/32"
    ) as running:
        yield running
