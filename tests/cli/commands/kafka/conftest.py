import socket

import pytest


@pytest.fixture
def closed_port():
    """A loopback address that this test has bound, and on which nothing listens."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"
