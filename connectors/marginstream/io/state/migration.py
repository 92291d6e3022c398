"""Converts saved state of format 1 to the current format. No other module knows format 1's keys.

The functions work on parsed JSON. They pass unknown keys through, and the caller validates the result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Tree = dict[str, Any]

UNVERSIONED_MANIFEST_FORMAT = 1
"""The format of a manifest without the key ``format_version``."""

_LAYOUT_FORMATS = {"table": "delimited", "lines": "json_lines", "{}": "json_objects", "[]": "json_arrays"}
# Format 1 recorded these two flags only as message texts.
_ROW_COUNTER_REASON = "it counts the rows"
_LATE_FIELD_LIMIT_NOTE = "more than 200 new fields appeared after the first rows; the rest are left out"

# Format 1 packed these model fields into arrays, in this order or at these (row, column) cells.
_SCALING_CURVE_ROWS = ("log_offset", "transformed_median", "range_gain", "rank_gain", "rank_weight", "mean")
_COUNTER_ENTRIES = (
    *("row_count", "next_reseed_row", "update_count", "admitted_count", "admission_threshold"),
    *("suspect_tick_count", "labels_until_reseed", "label_error_score"),
)
_TALLY_ROWS = {
    "tick_row_count": np.int64,
    "recent_row_count": np.float64,
    "row_count": np.int64,
    "decayed_row_count": np.float64,
    "min_arcsine_share": np.float64,
    "max_arcsine_share": np.float64,
    "last_seen_row": np.int64,
}
_SIGNAL_CELLS = {
    "tick_novelty_sum": (0, 0),
    "tick_loss_sum": (0, 1),
    "tick_row_count": (0, 2),
    "tick_novelty_square_sum": (0, 3),
    "recent_novelty_sum": (1, 0),
    "recent_loss_sum": (1, 1),
    "recent_weight": (1, 2),
    "recent_squared_weight": (1, 3),
    "baseline_novelty_sum": (2, 0),
    "baseline_loss_sum": (2, 1),
    "baseline_novelty_weight": (2, 2),
    "baseline_loss_weight": (2, 3),
    "baseline_novelty_square_sum": (3, 0),
    "novelty_score": (4, 0),
    "loss_score": (4, 1),
    "share_score": (4, 2),
    "displacement_score": (4, 3),
}


def migrate_header(header: Tree, version: int) -> Tree:
    """Convert a container's header, except the content of its tree."""
    if version != 1:
        return header
    return header | {"arrays": [_rename_keys(entry, at="path") for entry in header["arrays"]]}


def migrate_checkpoint(tree: Tree, version: int) -> Tree:
    """Convert a checkpoint's tree, whose arrays are already restored."""
    if version != 1:
        return tree
    return _convert_values(
        tree, model=_migrate_model, source=_migrate_source, sink=_migrate_sink, notes=_migrate_notes
    )


def migrate_manifest(manifest: Tree, version: int) -> Tree:
    """Convert a manifest of a Kafka model topic."""
    if version != 1:
        return manifest
    entries = [
        _rename_keys(entry, number="version", time="saved_at", rows="row_count", chunks="chunk_count")
        for entry in manifest["kept"]
    ]
    return _rename_keys(
        manifest | {"kept": entries},
        kept="retained_models",
        learned="learned_offsets",
        labels="label_offsets",
        slack="max_lookahead_records",
        origin="initial_model_id",
    )


def _migrate_model(tagged_model: Tree) -> Tree:
    model = _remove_type_tags(tagged_model)
    names, labels, roster, drift = (
        model.pop("columns")["names"],
        model["labels"],
        model["roster"],
        model["drift"],
    )
    model |= {
        "feature_names": names,
        "reservoir": _migrate_rows([model["reservoir"], *model.pop("early")], len(names)),
        "labels": {
            "labels": [label for label, _ in labels["classes"]],
            "rows": _migrate_rows([labels["store"], *labels["pending"]], len(names)),
            "label_count": labels["total"],
        },
        "label_evidence": {"pair_counts": labels["record"], "label_count": labels["judged"]},
        "roster": _migrate_registry(roster),
        "drift": _rename_keys(
            drift | {"places": _migrate_rows([drift["places"]], len(names))},
            scores="suspect_scores",
            onset="onset_row",
            last_alarm="last_alarm_row",
            last_travel="last_tracked_alarm_row",
            new_ground="novelty_onset_row",
            places="alarm_centroids",
        ),
        "schedule": _rename_keys(
            model["schedule"],
            interval="interval_rows",
            keeping_up="is_keeping_up",
            soonest="min_interval_rows",
        ),
    }
    return _rename_keys(
        _convert_values(model, seeded=_migrate_fitted_model, refresh=_migrate_refresh),
        unseen="empty_columns",
        early_rows="warm_up_row_count",
        stage="provisional_row_count",
        roster="registry",
        drift="detector",
        seeded="fitted",
        reseeds="reseed_count",
        had_islands="has_used_components",
        refreshed="refreshed_metric",
    )


def _remove_type_tags(node: Any) -> Any:
    """Drop each object's class name. A tagged tuple becomes a list, and a tagged dict a list of pairs."""
    if isinstance(node, list):
        return [_remove_type_tags(item) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {key: _remove_type_tags(value) for key, value in node.items() if key != "type"}
    if node["type"] == "tuple":
        return fields["items"]
    return list(zip(fields["keys"], fields["values"], strict=True)) if node["type"] == "dict" else fields


def _migrate_rows(chunks: list[Tree], feature_count: int) -> Tree:
    """Concatenate chunks of rows, with NaN for the features that appeared after a chunk."""
    padded = [
        np.pad(values, ((0, 0), (0, feature_count - values.shape[1])), constant_values=np.nan)
        for values in (chunk["values"] for chunk in chunks)
    ]
    return {
        "values": np.concatenate(padded),
        "row_numbers": np.concatenate([chunk["numbers"] for chunk in chunks]),
        "group_ids": np.concatenate([chunk["tags"] for chunk in chunks]),
    }


def _migrate_registry(roster: Tree) -> Tree:
    clusters = [
        _rename_keys(
            member | {"id": cluster_id},
            last_seen="last_seen_row",
            rows="row_count",
            recent="recent_row_count",
            label="class_id",
            active="is_active",
            patience="inactivity_threshold_rows",
            low="min_share",
            high="max_share",
        )
        for cluster_id, member in roster["members"]
    ]
    removed = [_rename_keys(cluster, rows="row_count", label="class_id") for cluster in roster["gone"]]
    return _rename_keys(
        roster | {"members": clusters, "gone": removed, "counts": dict(roster["counts"])},
        members="clusters",
        gone="removed",
        version="id_version",
        counts="event_counts",
    )


def _migrate_refresh(refresh: Tree) -> Tree:
    return _rename_keys(
        refresh | {"outcomes": dict(refresh["outcomes"])},
        every="interval_rows",
        last="last_search_row",
        in_vain="unsuccessful_count",
        drifted="has_drifted",
        outcomes="outcome_counts",
        swapped_at="last_accepted_row",
    )


def _migrate_fitted_model(seeded: Tree) -> Tree:
    return _rename_keys(
        _convert_values(seeded, features=_migrate_feature_map, learner=_migrate_online_state),
        features="feature_map",
        learner="online",
        row="reseed_row",
        spread="scaled_deviations",
    )


def _migrate_feature_map(features: Tree) -> Tree:
    scaling = _rename_keys(features["scaling"], live="active_features")
    scaling |= zip(_SCALING_CURVE_ROWS, scaling.pop("curve"), strict=True)
    return _rename_keys(
        features | {"scaling": scaling, "linear": bool(features["linear"])},
        lengths="inverse_axis_norms",
        table="landmark_table",
        reach="inverse_radii",
        floor="min_bandwidth",
        residual_gain="inverse_residual",
        linear="is_linear",
    )


def _migrate_online_state(learner: Tree) -> Tree:
    tracks, tags = learner["tracks"], learner.pop("fresh_tags")
    tallies = zip(_TALLY_ROWS.items(), learner["tallies"], strict=True)
    learner |= {
        "retired": learner["retired"] != 0,
        "counters": dict(zip(_COUNTER_ENTRIES, learner["counters"].tolist(), strict=True)),
        "signals": {key: float(learner["signals"][cell]) for key, cell in _SIGNAL_CELLS.items()},
        "tallies": {key: row.astype(dtype) for (key, dtype), row in tallies},
        "fresh": {"values": learner["fresh"], "row_numbers": tags[:, 0], "cluster_ids": tags[:, 1]},
        "tracks": _rename_keys(
            tracks | {"moving": tracks["moving"] != 0},
            places="centroids",
            starts="origins",
            sums="residual_sums",
            counts="row_counts",
            errors="standard_errors",
            moving="is_moving",
            owners="landmark_slots",
        ),
    }
    return _rename_keys(
        learner,
        held="cluster_mass",
        offsets="mass_offsets",
        ids="cluster_ids",
        retired="is_retired",
        slots="class_slots",
        signals="drift",
        tallies="clusters",
        fresh="ring_buffer",
        tracks="tracker",
        forgiven="label_error_allowance",
    )


def _migrate_source(source: Tree) -> Tree | None:
    if "input" not in source:  # No command wrote or resumed from such a position.
        return None
    position = _migrate_input(source["input"])
    if "skip" in source:
        start = source["before"] and _migrate_input(source["before"])
        position["partial_batch"] = {"start": start, "processed_row_count": source["skip"]}
    return position


def _migrate_input(position: Tree) -> Tree:
    position = _convert_values(_rename_keys(position, choice="schema"), schema=_migrate_schema)
    if "files" not in position:
        return position | {"type": "kafka"}
    position = position | {
        "type": "files",
        "files": [_migrate_file_position(file) for file in position["files"]],
        "tally": _rename_keys(
            position["tally"], records="record_count", bad="invalid_count", empty="empty_count"
        ),
        "partial_batch": None,
    }
    return _rename_keys(
        position, finished="is_finished", row="record_count", several="has_file_column", tally="reject_counts"
    )


def _migrate_file_position(file: Tree) -> Tree:
    return _rename_keys(
        _convert_values(file, layout=_migrate_layout, previous=_migrate_layout),
        size="size_bytes",
        checked="checksum_length",
        line="line_number",
        unended="is_unterminated",
        previous="previous_layout",
    )


def _migrate_layout(layout: Tree) -> Tree:
    return _rename_keys(
        layout | {"kind": _LAYOUT_FORMATS[layout["kind"]]},
        kind="format",
        offset="data_offset",
        line="data_line_number",
        names="column_names",
        decimals="decimal_marks",
        width="cell_count",
        remarks="skipped_row_count",
        totals="reject_totals_rows",
    )


def _migrate_schema(choice: Tree) -> Tree:
    choice = choice | {
        "fields": [_migrate_field(field) for field in choice["fields"]],
        "clock": choice["clock"] and _rename_keys(choice["clock"], fields="field_names", form="format"),
        "late_field_limit_reached": _LATE_FIELD_LIMIT_NOTE in choice["notes"],
    }
    return _rename_keys(
        choice,
        kept="passthrough_names",
        literal="literal_names",
        label="label_field",
        truth="truth_field",
        clock="timestamp_format",
        head="sampled_field_count",
        rows="sampled_row_count",
        notes="warnings",
    )


def _migrate_field(field: Tree) -> Tree:
    return _rename_keys(
        field | {"is_row_counter": field["reason"] == _ROW_COUNTER_REASON},
        values="categories",
        codes="missing_codes",
        watch_codes="detect_missing_codes",
        late="is_late",
    )


def _migrate_sink(sink: Tree) -> Tree:
    return _convert_values(sink, results=_migrate_results_position, rejects=_migrate_rejects_position)


def _migrate_results_position(results: Tree) -> Tree:
    if "rows" in results:
        return {"type": "parquet", "row_count": results["rows"]}
    return {"type": "text", "file": _migrate_output_file(results), "column_names": results["columns"]}


def _migrate_rejects_position(rejects: Tree) -> Tree:
    return {"file": _migrate_output_file(rejects), "file_name": rejects["path"]}


def _migrate_output_file(position: Tree) -> Tree:
    return {"size_bytes": position["bytes"], "crc32": position["crc32"]}


def _migrate_notes(notes: Tree) -> Tree:
    notes = dict.fromkeys(["tally", "event_dates", "history", "output"]) | notes
    notes = _convert_values(
        notes, tally=_migrate_run_summary, history=_migrate_history, output=_migrate_output
    )
    return _rename_keys(notes, tally="run_summary", event_dates="event_times")


def _migrate_run_summary(tally: Tree) -> Tree:
    scores = _rename_keys(
        tally["scores"],
        classes="class_names",
        pairs="contingency_cells",
        open="pending_rows",
        windows="window_count",
        scored_windows="scored_window_count",
        total="window_ari_sum",
    )
    sizes = {str(cluster_id): row_count for cluster_id, row_count in tally["sizes"]}
    return _rename_keys(
        tally | {"scores": scores, "sizes": sizes},
        sizes="cluster_sizes",
        rejected="reject_count",
        events="recent_events",
    )


def _migrate_history(history: Tree) -> Tree | None:
    if not history["rows"]:  # Its empty arrays have no meaningful dtype or shape.
        return None
    return _rename_keys(
        history,
        rows="row_count",
        span_rows="rows_per_span",
        times="start_times",
        clusters="cluster_counts",
        bins="score_bins",
        drifts="drift_event_counts",
        changes="cluster_event_counts",
    )


def _migrate_output(output: Tree) -> Tree:
    return _rename_keys(output, file="file_name", format="output_format", piped="is_input_piped")


def _rename_keys(node: Tree, /, **new_names: str) -> Tree:
    return {new_names.get(key, key): value for key, value in node.items()}


def _convert_values(node: Tree, /, **converters: Callable[[Tree], Tree | None]) -> Tree:
    """Copy ``node``, and apply each converter to the value under its key unless that value is None."""
    return node | {key: convert(node[key]) for key, convert in converters.items() if node[key] is not None}
