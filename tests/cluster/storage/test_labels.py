"""The bounded store of labelled rows."""

from marginstream import cluster
from tests.support.streams import make_blobs


def test_a_rare_class_is_not_evicted_from_the_full_label_store():
    model = cluster.PAClusterer(3)
    model.learn_many(make_blobs(6000)[0], ["rare"] * 5 + ["common"] * 5995)
    labels = model.get_labelled_sample().targets
    assert (len(labels), labels.count("rare")) == (1000, 5)
