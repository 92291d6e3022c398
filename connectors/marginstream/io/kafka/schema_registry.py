"""A client for the schema registry's REST API, and the header of its wire format."""

import base64
import json
import os
import urllib.error
import urllib.parse
import urllib.request
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from ssl import SSLCertVerificationError, create_default_context
from typing import Any

from marginstream.io.errors import InputError
from marginstream.io.kafka.clients.defaults import CONNECT_TIMEOUT_SECONDS
from marginstream.io.kafka.clients.errors import RetriableError

LOGIN_VARIABLE = "MARGINSTREAM_REGISTRY_LOGIN"
# The magic byte 0, then a big-endian schema id of four bytes.
_HEADER_BYTES = 5


def has_wire_format_header(value: bytes) -> bool:
    return len(value) >= _HEADER_BYTES and value[0] == 0


def split_wire_format(value: bytes) -> tuple[int, bytes]:
    """Return the schema id and the payload of a value that has the header."""
    return int.from_bytes(value[1:_HEADER_BYTES]), value[_HEADER_BYTES:]


class SchemaRegistry:
    """Requests raise `RetriableError` during an outage, and `InputError` if the login is refused."""

    def __init__(self, url: str, ca_file: Path | None = None) -> None:
        if urllib.parse.urlsplit(url).scheme not in ("http", "https") or "@" in url:
            raise InputError(f"--schema-registry takes an http(s) URL; put USER:PASSWORD in {LOGIN_VARIABLE}")
        self._url = url.rstrip("/")
        self._tls_context = create_default_context()
        if ca_file:
            self._tls_context.load_verify_locations(ca_file)

    def validate_connection(self) -> None:
        """Raise `InputError` unless a registry responds. With a wrong URL, every record would be rejected."""
        try:
            response = self._fetch_json("schemas/types") or self._fetch_json("subjects")
        except RetriableError as error:
            raise InputError(f"{error}; check --schema-registry") from None
        if not isinstance(response, list):
            raise InputError(f"{self._url} is not a schema registry; check --schema-registry")

    def fetch_schema(self, schema_id: int) -> Any:
        """Return the registry's JSON entry for ``schema_id``, or None if it has none."""
        return self._fetch_json(f"schemas/ids/{schema_id}")

    def fetch_subject_version(self, subject: str, version: int) -> Any:
        """Return the registry's JSON entry for a version of ``subject``, or None if it has none."""
        return self._fetch_json(f"subjects/{urllib.parse.quote(subject, safe='')}/versions/{version}")

    def _fetch_json(self, path: str) -> Any:
        request = urllib.request.Request(f"{self._url}/{path}")
        if login := os.environ.get(LOGIN_VARIABLE):
            request.add_unredirected_header(
                "Authorization", f"Basic {base64.b64encode(login.encode()).decode()}"
            )
        try:
            with urllib.request.urlopen(
                request, timeout=CONNECT_TIMEOUT_SECONDS, context=self._tls_context
            ) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                return None
            if error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise InputError(
                    f"{self._url} refused the login; put USER:PASSWORD in {LOGIN_VARIABLE}"
                ) from None
            raise RetriableError(f"the schema registry at {self._url} returned HTTP {error.code}") from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            hint = " (pass its CA with --tls-ca)" if isinstance(cause, SSLCertVerificationError) else ""
            raise RetriableError(
                f"no response from the schema registry at {self._url}: {cause}{hint}"
            ) from None
