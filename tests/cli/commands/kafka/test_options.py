import pytest

from tests.support.command import get_usage_error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--brokers localhost:port", "--brokers takes HOST:PORT"),
        ("--brokers alice:secret@localhost:9092", "--brokers takes HOST:PORT"),
        ("--output t", "named for two purposes"),
        ("--output a/b", "not a valid topic name"),
        ("--from yesterday", "--from takes earliest, latest or a time"),
        ("--from-model nowhere", "--from-model takes"),
        ("--until-idle 0", "--until-idle must be"),
        ("--frozen --labels l", "--labels cannot apply"),
        ("--sasl PLAIN --username alice", "MARGINSTREAM_PASSWORD"),
        ("--username alice", "--username needs --sasl"),
        ("--sasl OAUTHBEARER", "--token-provider"),
        ("--token-provider nowhere:token", "cannot be loaded"),
        ("--token-provider os:getenv", "failed"),
        ("--tls --no-tls", "contradicts"),
        ("--tls-ca nowhere.pem", "nowhere.pem"),
        (f"--tls-ca {__file__}", "holds no PEM certificate"),
        ("--schema-registry http://alice:secret@localhost", "MARGINSTREAM_REGISTRY_LOGIN"),
        ("-X secret", "NAME=VALUE"),
        ("-X enable.auto.commit=true", "cannot be passed"),
        ("-X ssl_password=env:NOT_SET", "NOT_SET, which is not set"),
        ("-X linger_ms=soon", "takes a number"),
        ("-X nonsense=secret", "no setting nonsense"),
        ("-X nonsense=secret --client confluent", "nonsense"),
    ],
)
def test_an_invalid_option_is_refused_without_showing_a_secret(options, cause, closed_port):
    line = get_usage_error("kafka", "t", "--brokers", closed_port, *options.split())
    assert cause in line
    assert "secret" not in line
