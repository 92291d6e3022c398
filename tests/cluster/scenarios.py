"""Builds streams from four separated clusters, and reads a model's response to them."""

import numpy as np

from tests.support.streams import sample_clusters

A, B, C, D = 12 * np.eye(5)[:4]


def learn_clusters(model, centers, row_count, seed):
    model.learn_many(sample_clusters(centers, row_count, seed)[0])


def predict_ids(model, *points):
    return model.predict_many(np.array(points)).tolist()


def find_events(model, kind):
    return [event for event in model.events if event.kind == kind]
