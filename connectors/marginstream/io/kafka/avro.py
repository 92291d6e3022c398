"""Converts Avro records in the schema registry's wire format to JSON, so that one decoder serves both."""

import io
import json
from pathlib import Path
from typing import Any

import msgspec

from marginstream.io.errors import InputError
from marginstream.io.kafka.schema_registry import SchemaRegistry, split_wire_format

# Corrupt records can carry any schema id, and failed lookups are cached too, so the cache needs a bound.
_MAX_CACHED_SCHEMAS = 1000
_JSON_ENCODER = msgspec.json.Encoder(decimal_format="number")


class AvroDeserializer:
    """Raises `InputError` on construction if fastavro is missing or no registry responds at the URL."""

    def __init__(self, registry_url: str, ca_file: Path | None = None) -> None:
        try:
            import fastavro
        except ModuleNotFoundError:
            raise InputError("--schema-registry needs: pip install fastavro") from None
        self._fastavro = fastavro
        self._registry = SchemaRegistry(registry_url, ca_file)
        self._registry.validate_connection()
        self._schemas: dict[int, Any] = {}
        """By schema id, the parsed schema or the ValueError that makes it unusable."""

    def to_json(self, value: bytes) -> bytes:
        """Raises ValueError for an invalid record, and `RetriableError` during an outage of the registry."""
        schema_id, payload = split_wire_format(value)
        if schema_id not in self._schemas:
            if len(self._schemas) >= _MAX_CACHED_SCHEMAS:
                self._schemas.clear()
            self._schemas[schema_id] = self._load_schema(schema_id)
        if isinstance(schema := self._schemas[schema_id], ValueError):
            raise ValueError(str(schema))
        stream = io.BytesIO(payload)
        try:
            record = _JSON_ENCODER.encode(self._fastavro.schemaless_reader(stream, schema))
        except Exception as error:  # fastavro raises arbitrary exception types for corrupt input.
            raise ValueError(f"not an Avro record of schema {schema_id}: {error!r}") from None
        if stream.read(1):
            raise ValueError(f"not an Avro record of schema {schema_id}: it has trailing bytes")
        return record

    def _load_schema(self, schema_id: int) -> Any:
        """Return the parsed schema, or a ValueError to cache."""
        entry = self._registry.fetch_schema(schema_id)
        if entry is None:
            return ValueError(f"the schema registry has no schema {schema_id}")
        if entry.get("schemaType", "AVRO") != "AVRO":
            return ValueError(f"schema {schema_id} is {entry['schemaType']}, not Avro")
        try:
            return self._parse_schema(entry, {})
        except (ValueError, LookupError, TypeError, self._fastavro.schema.SchemaParseException) as error:
            return ValueError(f"schema {schema_id} cannot be used: {error!r}")

    def _parse_schema(self, entry: Any, named_schemas: dict[str, Any]) -> Any:
        """Parse a registry entry after its references, and add their types to ``named_schemas``."""
        for reference in entry.get("references") or ():
            if reference["name"] not in named_schemas:
                target = self._registry.fetch_subject_version(reference["subject"], int(reference["version"]))
                self._parse_schema(target or {}, named_schemas)
        return self._fastavro.parse_schema(json.loads(entry["schema"]), named_schemas)
