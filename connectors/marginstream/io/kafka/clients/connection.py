"""The brokers' addresses and the TLS and SASL options, validated once for both clients."""

import os
import pkgutil
import re
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from marginstream.io.errors import InputError

PASSWORD_VARIABLE = "MARGINSTREAM_PASSWORD"
# The lifetime assumed for a token without an expiry time: short, so that it is renewed before it expires.
_DEFAULT_TOKEN_LIFETIME_SECONDS = 60.0
# Exactly-once delivery depends on these, so -X refuses each with this explanation.
_RESERVED_SETTINGS = {
    "bootstrap.servers": "use --brokers",
    "group.id": "use --group",
    "auto.offset.reset": "use --from and --skip-lost",
    "transactional.id": "use --transactional-prefix",
    "enable.idempotence": "use --at-least-once",
    "enable.auto.commit": "offsets are committed with the output",
    "isolation.level": "only committed records are read",
    "acks": "every in-sync replica must acknowledge the output",
    "partition.assignment.strategy": "workers rely on range assignment",
    "group.protocol": "workers rely on range assignment",
}
_ADDRESS_PATTERN = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?")


@dataclass(frozen=True)
class ConnectionOptions:
    """Each field holds the command-line option of the same name."""

    brokers: Sequence[str] = ("127.0.0.1:9092",)
    client: str = "kafka-python"
    tls: bool = False
    no_tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    sasl: str | None = None
    username: str | None = None
    password_file: Path | None = None
    token_provider: str | None = None
    client_setting: Sequence[str] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        for address in self.brokers or [""]:
            match = _ADDRESS_PATTERN.fullmatch(address)
            if not match or not 0 < int(match["port"] or 9092) < 1 << 16:
                raise InputError("--brokers takes HOST:PORT, or a comma-separated list of them")
        if self.no_tls and (self.tls or self.tls_ca or self.tls_cert):
            raise InputError("--no-tls contradicts the other TLS options")
        if self.tls_key and not self.tls_cert:
            raise InputError("--tls-key needs --tls-cert")
        if (self.mechanism == "OAUTHBEARER") != bool(self.token_provider):
            raise InputError("--sasl OAUTHBEARER and --token-provider MODULE:FUNCTION need each other")
        if self.username and self.mechanism in (None, "OAUTHBEARER"):
            raise InputError("--username needs --sasl PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
        if self.mechanism not in (None, "OAUTHBEARER") and not (self.username and self.password):
            raise InputError(
                f"--sasl {self.sasl} needs --username, with {PASSWORD_VARIABLE} or --password-file"
            )
        for path in filter(None, (self.tls_ca, self.tls_cert, self.tls_key)):
            path.open("rb").close()
        if self.tls_ca:
            try:
                ssl.create_default_context(cafile=self.tls_ca)
            except ssl.SSLError:
                raise InputError(f"--tls-ca {self.tls_ca} holds no PEM certificate") from None

    @property
    def mechanism(self) -> str | None:
        return self.sasl or ("OAUTHBEARER" if self.token_provider else None)

    @property
    def security_protocol(self) -> str:
        """Kafka's ``security.protocol``. SASL implies TLS unless ``no_tls`` is set."""
        if self.mechanism:
            return "SASL_PLAINTEXT" if self.no_tls else "SASL_SSL"
        return "SSL" if self.tls or self.tls_ca or self.tls_cert else "PLAINTEXT"

    @cached_property
    def password(self) -> str | None:
        return _read_secret(self.password_file) if self.password_file else os.environ.get(PASSWORD_VARIABLE)

    @cached_property
    def client_settings(self) -> dict[str, str]:
        """The ``-X`` settings by dotted name, with ``env:NAME`` and ``file:PATH`` values resolved."""
        settings = {}
        for text in self.client_setting:
            name, separator, value = text.partition("=")
            name = name.strip().replace("_", ".")
            if not separator:
                raise InputError("--client-setting takes NAME=VALUE")
            if name in _RESERVED_SETTINGS:
                raise InputError(f"the client setting {name} cannot be passed: {_RESERVED_SETTINGS[name]}")
            if value.startswith("env:"):
                if (variable := value.removeprefix("env:")) not in os.environ:
                    raise InputError(
                        f"the client setting {name} names the variable {variable}, which is not set"
                    )
                value = os.environ[variable]
            elif value.startswith("file:"):
                value = _read_secret(Path(value.removeprefix("file:")))
            settings[name] = value
        return settings

    @cached_property
    def _token_function(self) -> Callable[[], str | tuple[str, float]]:
        try:
            return pkgutil.resolve_name(self.token_provider or "")
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"--token-provider {self.token_provider} cannot be loaded: {error}") from None

    def fetch_token(self) -> tuple[str, float]:
        """Call the provider, and return its OAuth token with the expiry in seconds since the Unix epoch."""
        token = self._token_function()
        return (token, time.time() + _DEFAULT_TOKEN_LIFETIME_SECONDS) if isinstance(token, str) else token

    def create_connect_error(self, cause: str, *, is_certificate_error: bool) -> InputError:
        """Return the error for brokers that could not be reached, with the options to check."""
        if is_certificate_error:
            hint = "pass the broker's CA with --tls-ca, and use a host name that is in its certificate"
        elif self.security_protocol == "SASL_SSL":
            hint = "check --brokers; a listener without TLS needs --no-tls"
        elif self.security_protocol == "SSL":
            hint = "check --brokers, and whether the listener needs --tls-cert or --sasl"
        else:
            hint = "check --brokers, and whether the listener needs --tls or --sasl"
        addresses = ",".join(self.brokers)
        return InputError(f"cannot reach Kafka at {addresses} ({cause or 'no response'}); {hint}")

    def create_login_error(self) -> InputError:
        """Return the error for a failed SASL authentication."""
        credentials = "the token" if self.token_provider else "--username, the password and --sasl"
        return InputError(
            f"Kafka at {','.join(self.brokers)} refused the {self.mechanism} login; check {credentials}"
        )


def _read_secret(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
