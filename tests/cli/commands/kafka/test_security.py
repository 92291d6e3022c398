import base64
import json
import re
import time

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from marginstream.io.kafka.clients import defaults
from tests.support import kafka
from tests.support.broker import PASSWORD, USER
from tests.support.command import get_usage_error, run_cli, wait_until
from tests.support.kafka import Topic, get_shared_broker, make_blob_records

pytestmark = [*kafka.MARKS, pytest.mark.parametrize("client", kafka.CLIENTS)]
MODEL_OPTIONS = ["-k", 4, "--truth", "true_label"]
RESOURCE_TYPES = {
    "Topic": ResourceType.TOPIC,
    "Group": ResourceType.GROUP,
    "TransactionalId": ResourceType.TRANSACTIONAL_ID,
}


def create_token():
    """Return an unsigned token, which the test broker accepts."""
    parts = {"alg": "none"}, {"sub": USER, "iat": time.time() - 5, "exp": time.time() + 600}
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )


def get_listener_options(name):
    broker = get_shared_broker()
    tls_options = ["--no-tls"] if name == "SASLCLEAR" else ["--tls-ca", broker.directory / "ca.pem"]
    return ["--brokers", broker.listeners[name], *tls_options]


def get_login_options(mechanism="SCRAM-SHA-512", name="SASL"):
    return [*get_listener_options(name), "--sasl", mechanism, "--username", USER]


def grant_acls(topic, text):
    """Grant exactly the ACLs that are named in a text."""
    acls = [
        AclBinding(
            RESOURCE_TYPES[resource],
            name,
            ResourcePatternType.PREFIXED if prefixed else ResourcePatternType.LITERAL,
            f"User:{USER}",
            "*",
            AclOperation[operation.replace("Configs", "_Configs").upper()],
            AclPermissionType.ALLOW,
        )
        for operations, resource, name, prefixed in re.findall(
            r"((?:\w+, )*\w+) on (Topic|Group|TransactionalId) ([\w.-]+)( \(prefixed\))?", text
        )
        for operation in operations.split(", ")
    ]
    assert acls, text
    for future in topic.admin.create_acls(acls).values():
        future.result()
    any_acl = AclBindingFilter(
        ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
    )
    wait_until(lambda: set(acls) <= set(topic.admin.describe_acls(any_acl).result()))


@pytest.fixture(autouse=True)
def password_variable(monkeypatch):
    monkeypatch.setenv("MARGINSTREAM_PASSWORD", PASSWORD)


def test_every_authentication_method_reads_the_topic(client, tmp_path, capsys, monkeypatch):
    topic, directory = Topic(), get_shared_broker().directory
    topic.produce_records(make_blob_records(50))
    grant_acls(topic, f"Read on Topic {topic.name}")
    (tmp_path / "password").write_text(PASSWORD + "\n")
    monkeypatch.setenv("MARGINSTREAM_PASSWORD", "not this one")
    password_options = ["--password-file", tmp_path / "password"]
    setting = {"kafka-python": "sasl_plain_password", "confluent": "sasl.password"}[client]
    for options in (
        get_listener_options("TLS"),
        [
            *get_listener_options("MTLS"),
            "--tls-cert",
            directory / f"{USER}.pem",
            "--tls-key",
            directory / f"{USER}.key",
        ],
        [*get_login_options("PLAIN"), *password_options],
        [*get_login_options("SCRAM-SHA-256", "SASLCLEAR"), *password_options],
        [*get_login_options(), "-X", f"{setting}=file:{tmp_path / 'password'}"],
        [*get_listener_options("SASL"), "--token-provider", f"{__name__}:create_token"],
    ):
        assert run_cli("kafka", topic.name, "--dry-run", "--client", client, *MODEL_OPTIONS, *options) == (
            0,
            "",
        ), options
        assert "Read 50 records" in capsys.readouterr().out


def test_a_wrong_address_topic_or_password_gives_a_one_line_error(client, closed_port, monkeypatch):
    def get_error(*options):
        return get_usage_error("kafka", "absent", "--client", client, *options)

    broker = get_shared_broker()
    assert "there is no topic absent" in get_error("--brokers", broker.address)
    monkeypatch.setenv("MARGINSTREAM_PASSWORD", "wrong-secret")
    for mechanism in ("PLAIN", "SCRAM-SHA-256"):
        assert f"refused the {mechanism} login" in (text := get_error(*get_login_options(mechanism)))
        assert "wrong-secret" not in text
    monkeypatch.setattr(defaults, "CONNECT_TIMEOUT_SECONDS", 1.0)
    assert f"cannot reach Kafka at {closed_port}" in get_error("--brokers", closed_port)
    # Both fail in TLS, and only the first for the broker's certificate.
    assert "pass the broker's CA with --tls-ca" in get_error("--brokers", broker.listeners["TLS"], "--tls")
    assert "the listener needs --tls-cert" in get_error(*get_listener_options("MTLS"))


def test_a_dry_run_writes_nothing_and_its_acls_are_enough(client, capsys):
    topic, labels = Topic(2), Topic()
    topic.produce_records([*make_blob_records(600), b"bad"], lambda index, _: index % 2)
    labels.produce_records([{"label": "ant", "partition": 0, "offset": 0}])
    options = [*MODEL_OPTIONS, "--client", client, "--labels", labels.name]
    assert run_cli(*topic.build_arguments(*options, "--dry-run")).exit_code == 0
    report = capsys.readouterr().out
    assert '"cluster":' in report and f"{topic.name}.clusters with 2 partitions: missing" in report
    assert not topic.has_topic(".clusters")
    assert topic.group not in [group.group_id for group in topic.admin.list_consumer_groups().result().valid]

    grant_acls(topic, report)
    stderr = topic.run_until_idle(*options, *get_login_options())
    topic.assert_exactly_once()
    assert "Late labels learned: 1" in stderr
    assert PASSWORD not in stderr + report
    assert not any(
        PASSWORD.encode() in (m.value() or b"") for m in topic.read_messages(f".model.{topic.group}")
    )


def test_each_authorization_error_names_the_acl_or_option_that_resolves_it(client):
    topic = Topic()
    topic.produce_records(make_blob_records(600))
    arguments = topic.build_arguments(
        *MODEL_OPTIONS, "--client", client, "--until-idle", 0.2, *get_login_options()
    )
    lines = [get_usage_error(*arguments)]
    while "TransactionalId" not in lines[-1]:
        assert len(set(lines)) == len(lines), lines
        if "grant Create" in lines[-1]:
            assert (
                f"{topic.name}.model.{topic.group} with 1 partition and cleanup.policy=compact" in lines[-1]
            )
            grant_acls(topic, f"Create on Topic {topic.name}. (prefixed)")
        else:
            grant_acls(topic, lines[-1])
        lines.append(get_usage_error(*arguments))
    assert any("grant Create" in line for line in lines)
    assert "or pass --at-least-once" in lines[-1]
    assert run_cli(*arguments, "--at-least-once").exit_code == 0
    topic.assert_exactly_once()
