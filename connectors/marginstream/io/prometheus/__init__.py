"""The Prometheus collector, and the HTTP server for its stats and the health checks."""
