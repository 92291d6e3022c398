"""A one-node Apache Kafka in KRaft mode on loopback, run from jars that Maven downloads.

``python -m tests.support.broker [PORT]`` runs one in the foreground.
"""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

POM = Path(__file__).with_name("kafka-pom.xml")
JAVA = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
USER, PASSWORD = "alice", "correct-horse"
SECURE_LISTENERS = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_SSL", "SASLCLEAR": "SASL_PLAINTEXT"}


def find_missing_programs(secure: bool = False) -> list[str]:
    return [name for name in ["java", "mvn"] + ["openssl"] * secure if not shutil.which(name)]


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "marginstream"


def fetch_jars() -> Path:
    """Return the directory of Kafka's jars, which are downloaded on first use."""
    directory = get_cache_directory() / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            download_directory = directory.with_suffix(".partial")
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
            subprocess.run(
                ["mvn", "-B", "-q", "-f", POM, goal, f"-DoutputDirectory={download_directory}"], check=True
            )
            download_directory.rename(directory)
    return directory


def find_free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [s.getsockname()[1] for s in sockets]


class Broker:
    """With ``secure``, the authorizer is on and there are TLS and SASL listeners too.

    ``address`` is always a PLAINTEXT listener whose clients are super users.
    """

    def __init__(self, directory: Path, port: int | None = None, secure: bool = False) -> None:
        self.directory = directory
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (
            SECURE_LISTENERS if secure else {}
        )
        ports = find_free_ports(len(protocols))
        self.port = ports[0] = port or ports[0]
        self.listeners = {name: f"127.0.0.1:{p}" for name, p in zip(protocols, ports, strict=True)}
        self.address = self.listeners["PLAINTEXT"]
        self._java = [*JAVA, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{fetch_jars()}/*"]
        self._properties = directory / "server.properties"
        settings = self._build_settings(protocols) | (self._configure_security() if secure else {})
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        command = [
            "kafka.tools.StorageTool",
            "format",
            "-t",
            "bWFyZ2luc3RyZWFtLXRlcw",
            "-c",
            self._properties,
        ]
        for bits in (256, 512) if secure else ():
            command += ["--add-scram", f"SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]"]
        subprocess.run([*self._java, *command], check=True, stdout=subprocess.DEVNULL)

    def _build_settings(self, protocols: dict[str, str]) -> dict[str, object]:
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.listeners['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.listeners.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{p}" for name, p in protocols.items()),
            "log.dirs": self.directory / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "num.network.threads": 2,
            # Short timeouts, so that a recovery takes seconds.
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            "broker.heartbeat.interval.ms": 300,
            "broker.session.timeout.ms": 4000,
            "log.cleaner.backoff.ms": 1000,
        }

    def _configure_security(self) -> dict[str, object]:
        """Create the certificates and the keystore, and return the TLS, SASL and ACL settings."""

        def create_certificate(name: str, *options: str) -> None:
            command = [
                "openssl",
                "req",
                "-x509",
                "-newkey",
                "ec",
                "-pkeyopt",
                "ec_paramgen_curve:P-256",
                "-nodes",
                "-days",
                "2",
            ]
            files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
            subprocess.run([*command, *files, *options], cwd=self.directory, check=True, capture_output=True)

        signing_options = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        create_certificate("ca", "-addext", "keyUsage=keyCertSign")
        create_certificate("broker", *signing_options, "-addext", "subjectAltName=IP:127.0.0.1")
        create_certificate(USER, *signing_options)
        keystore = self.directory / "keystore.pem"
        keystore.write_text(
            (self.directory / "broker.key").read_text() + (self.directory / "broker.pem").read_text()
        )
        login_modules = {
            "plain": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"',
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
            "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="b"',
        }
        return {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.directory / "ca.pem",
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "listener.name.mtls.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(login_modules).upper(),
        } | {
            f"listener.name.{listener}.{name}.sasl.jaas.config": f"org.apache.kafka.common.security.{module};"
            for listener in ("sasl", "saslclear")
            for name, module in login_modules.items()
        }

    def start(self) -> None:
        from kafka import KafkaAdminClient
        from kafka.errors import KafkaError

        log = self.directory / "broker.log"
        with log.open("ab") as out:
            command = [*self._java, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=out, stderr=out, cwd=self.directory)
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, KafkaError):
                socket.create_connection(("127.0.0.1", self.port)).close()
                KafkaAdminClient(bootstrap_servers=self.address, reconnect_backoff_max_ms=200).close()
                return
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")

    def stop(self) -> None:
        """Kill the broker. Its data stays for the next ``start``."""
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Broker:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def main() -> None:
    if missing := find_missing_programs():
        sys.exit(f"Kafka needs Java 25 and Maven 3.10; not found: {', '.join(missing)}")
    port = int(sys.argv[1]) if sys.argv[1:] else 9092
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        sys.exit(f"Cannot listen on 127.0.0.1:{port}: {error.strerror}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as directory,
        Broker(Path(directory), port) as broker,
    ):
        print(f"Kafka is listening on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
        sys.exit(broker.process.wait())


if __name__ == "__main__":
    main()
