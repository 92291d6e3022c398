"""The baselines of the Kafka benchmark: ``python -P kafka_peers.py tutorial|quix BROKERS TOPIC OUTPUT K``.

Both use their libraries' defaults, which deliver at least once, and river's KMeans.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

from river import cluster

Record = dict[str, Any]


def create_assigner(k: int) -> Callable[[Record], Record]:
    model = cluster.KMeans(n_clusters=k, halflife=0.05, sigma=3, seed=0)

    def assign_cluster(record: Record) -> Record:
        record_id = record.pop("id")
        return {"id": record_id, "cluster": model.learn_predict_one(record)}

    return assign_cluster


def run_tutorial_loop(brokers: str, topic: str, output: str, k: int) -> None:
    from kafka import KafkaConsumer, KafkaProducer

    assign_cluster, producer = create_assigner(k), KafkaProducer(bootstrap_servers=brokers)
    for message in KafkaConsumer(
        topic, bootstrap_servers=brokers, group_id=output, auto_offset_reset="earliest"
    ):
        producer.send(output, json.dumps(assign_cluster(json.loads(message.value))).encode(), message.key)


def run_quix(brokers: str, topic: str, output: str, k: int) -> None:
    from quixstreams import Application

    app = Application(brokers, consumer_group=output, auto_offset_reset="earliest", loglevel="ERROR")
    app.dataframe(app.topic(topic)).apply(create_assigner(k)).to_topic(app.topic(output))
    app.run()


if __name__ == "__main__":
    name, brokers, topic, output, k = sys.argv[1:]
    {"tutorial": run_tutorial_loop, "quix": run_quix}[name](brokers, topic, output, int(k))
