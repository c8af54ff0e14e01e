import socket

import pytest

from onceward.server.listening import bound

pytestmark = pytest.mark.heavy


def test_a_connection_sends_small_writes_at_once():
    with bound("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
