"""Serves ``/metrics``, ``/healthz`` and ``/readyz`` from a background thread."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from wsgiref.simple_server import WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app, start_http_server
from prometheus_client.registry import Collector

from marginstream.io.errors import InputError

HealthCheck = Callable[[], bool]


@contextmanager
def run_stats_server(
    host: str, port: int, collector: Collector, *, is_alive: HealthCheck, is_ready: HealthCheck
) -> Iterator[str]:
    """Yield the URL of ``/metrics``. Port 0 selects a free port. Raises `InputError` if binding fails."""
    registry = CollectorRegistry()
    registry.register(collector)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot serve stats on {host} port {port}: {getattr(error, 'strerror', error)}; "
            "check --metrics-port and --metrics-host"
        ) from None
    server.set_app(_create_app(registry, is_alive, is_ready))
    # By default, a client that disconnects early would print a traceback to standard error.
    server.handle_error = lambda *_: None  # type: ignore[method-assign]
    url_host = f"[{host}]" if ":" in host else host
    try:
        yield f"http://{url_host}:{server.server_port}/metrics"
    finally:
        # The server polls for a shutdown only twice a second, and the end of a run need not wait for that.
        threading.Thread(target=_stop_server, args=[server], daemon=True).start()


def _create_app(registry: CollectorRegistry, is_alive: HealthCheck, is_ready: HealthCheck) -> WSGIApplication:
    stats_app = make_wsgi_app(registry)
    checks = {"/healthz": (is_alive, b"stuck\n"), "/readyz": (is_ready, b"not ready\n")}

    def route_request(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path in ("/", "/metrics"):
            return stats_app(request, start_response)
        status, body = "404 Not Found", b"try /metrics, /healthz or /readyz\n"
        if path in checks:
            is_healthy, failure_body = checks[path]
            status, body = ("200 OK", b"ok\n") if is_healthy() else ("503 Service Unavailable", failure_body)
        start_response(status, [("Content-Type", "text/plain")])
        return [body]

    return route_request


def _stop_server(server: WSGIServer) -> None:
    server.shutdown()
    server.server_close()
