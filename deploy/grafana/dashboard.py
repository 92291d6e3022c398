"""Generates marginstream.json. After a change, run ``python -m deploy.grafana.dashboard``."""

import json
from itertools import count
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as models

JSON_PATH = Path(__file__).with_name("marginstream.json")
DATA_SOURCE = common_models.DataSourceRef(type_val="prometheus", uid="${datasource}")
FRACTION_UNIT = "percentunit"

Queries = dict[str, str]
"""PromQL expressions by legend format."""
Thresholds = tuple[tuple[float | None, str], ...]
"""Pairs of a lower bound and a color. The first bound is None."""
NO_THRESHOLDS: Thresholds = ((None, "blue"),)


def select_series(name: str) -> str:
    """Return the PromQL selector of a stat, filtered by the dashboard's variables."""
    return f'marginstream_{name}{{pipeline="$pipeline", instance=~"$instance"}}'


def query_gauge(name: str, by: str = "pipeline") -> str:
    """Only the leader reports the model, but a scrape may see both an old and a new one, hence the max."""
    return f"max by ({by}) ({select_series(name)})"


def query_rate(name: str, by: str = "pipeline") -> str:
    return f"sum by ({by}) (rate({select_series(name)}[$__rate_interval]))"


def query_increase(name: str, by: str = "pipeline", interval: str = "$__rate_interval") -> str:
    return f"round(sum by ({by}) (increase({select_series(name)}[{interval}])))"


def query_percentiles(name: str, *percentiles: int) -> Queries:
    bucket_rates = query_rate(f"{name}_bucket", "le")
    return {f"p{p}": f"histogram_quantile({p / 100}, {bucket_rates})" for p in percentiles}


def _configure_panel(
    panel: Any, title: str, description: str, queries: Queries, unit: str, thresholds: Thresholds
) -> Any:
    """Set what all panels have. A time series gets range queries, and any other panel instant ones."""
    for ref_id, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        target = prometheus.Dataquery().ref_id(ref_id).expr(query).legend_format(legend)
        panel.with_target(target.range() if isinstance(panel, timeseries.Panel) else target.instant())
    config = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    config.steps([models.Threshold(value=bound, color=color) for bound, color in thresholds])
    return panel.title(title).description(description).datasource(DATA_SOURCE).unit(unit).thresholds(config)


def _reduce_to_last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def build_stat(
    title: str, description: str, query: str, unit: str = "short", thresholds: Thresholds = NO_THRESHOLDS
) -> Any:
    panel = _configure_panel(stat.Panel(), title, description, {title: query}, unit, thresholds)
    panel.reduce_options(_reduce_to_last_value()).graph_mode(common_models.BigValueGraphMode.NONE)
    return panel.span(4).height(4)


def build_time_series(
    title: str, description: str, queries: Queries, unit: str = "short", threshold: float | None = None
) -> Any:
    """`threshold` is drawn as a dashed line."""
    thresholds = NO_THRESHOLDS if threshold is None else (*NO_THRESHOLDS, (threshold, "red"))
    panel = _configure_panel(timeseries.Panel(), title, description, queries, unit, thresholds)
    if threshold is not None:
        dashed = common.GraphThresholdsStyleConfig().mode(common_models.GraphThresholdsStyleMode.DASHED)
        panel.thresholds_style(dashed).axis_soft_max(threshold)
    legend = common.VizLegendOptions().show_legend(True).display_mode(common_models.LegendDisplayMode.LIST)
    panel.legend(legend.placement(common_models.LegendPlacement.BOTTOM))
    panel.tooltip(common.VizTooltipOptions().mode(common_models.TooltipDisplayMode.MULTI))
    return panel.axis_soft_min(0).show_points(common_models.VisibilityMode.NEVER).span(8).height(8)


def build_stacked_series(title: str, description: str, queries: Queries, unit: str = "short") -> Any:
    stacking = common.StackingConfig().mode(common_models.StackingMode.NORMAL)
    return build_time_series(title, description, queries, unit).stacking(stacking).fill_opacity(60)


def build_feature_bars(title: str, description: str, name: str, unit: str) -> Any:
    """Return a bar gauge of the stat `name`, with one bar per feature."""
    queries = {"{{feature}}": f"sort_desc({query_gauge(name, 'feature')})"}
    panel = _configure_panel(bargauge.Panel(), title, description, queries, unit, NO_THRESHOLDS)
    panel.reduce_options(_reduce_to_last_value()).orientation(common_models.VizOrientation.HORIZONTAL)
    return panel.display_mode(common_models.BarGaugeDisplayMode.BASIC).span(8).height(8)


def build_health_panels() -> list[Any]:
    return [
        build_stat(
            "Workers ready",
            "Workers that can process rows. Fewer than are deployed indicates a rebalance or an outage.",
            f"sum({select_series('ready')})",
            thresholds=((None, "red"), (1, "green")),
        ),
        build_stat(
            "Time since last commit",
            "For the slowest worker. It should stay at a few seconds, even on an idle stream.",
            f"time() - min({select_series('last_commit_timestamp_seconds')})",
            "s",
            ((None, "green"), (60, "orange"), (300, "red")),
        ),
        build_stat(
            "Clusters",
            "The number of active clusters. The Drift row shows when it changed.",
            query_gauge("clusters"),
        ),
        build_stat(
            "Balance",
            "1 when all clusters have the same share, and 0 when one has every row.",
            query_gauge("balance"),
            thresholds=((None, "red"), (0.2, "orange"), (0.4, "green")),
        ),
        build_stat(
            "Separation",
            "1 when empty space separates the clusters, and 0 when they divide a single density mode.",
            query_gauge("separation"),
        ),
        build_stat(
            "Drift events",
            "The count in the selected time range. Each is a red annotation on the plots.",
            query_increase("drift_events_total", interval="$__range"),
            thresholds=((None, "green"), (1, "orange")),
        ),
        build_stacked_series(
            "Rows per second",
            "The sum over all workers. Each rejected record is saved with its reason.",
            {"{{outcome}}": query_rate("rows_total", "outcome")},
        ),
        build_time_series(
            "Batch latency",
            "From a decoded batch to its output. Spikes are re-seeds and saves; a steady rise is overload.",
            query_percentiles("batch_latency_seconds", 50, 99),
            "s",
        ),
        build_time_series(
            "Margins",
            "0 is a row on a decision boundary, and 1 is well inside. A falling p10 indicates overlap.",
            query_percentiles("margin", 10, 50),
        ).max(1),
    ]


def build_balance_panels() -> list[Any]:
    cluster_rates = query_rate("cluster_rows_total", "cluster")
    return [
        build_stacked_series(
            "Shares",
            "Each cluster's fraction of the assigned rows. One band growing to 100% is a collapse.",
            {"cluster {{cluster}}": f"{cluster_rates} / scalar(sum({cluster_rates}))"},
            FRACTION_UNIT,
        )
        .max(1)
        .span(12),
        build_time_series(
            "Balance and separation",
            "Unequal cluster sizes may be correct. Investigate if balance and separation both fall.",
            {
                "balance": query_gauge("balance"),
                "separation": query_gauge("separation"),
                "largest share": query_gauge("cluster_share"),
            },
        )
        .max(1)
        .span(12),
        build_time_series(
            "Balance test",
            "The sums that the model uses to prevent a collapse. One far above the rest is dominant.",
            {"cluster {{cluster}}": query_gauge("balance_test", "cluster")},
        ),
        build_time_series(
            "Aggressive updates",
            "The fraction of learned rows that updated the weights. It rises while the model adapts.",
            {"aggressive": f"{query_rate('aggressive_updates_total')} / {query_rate('learned_rows_total')}"},
            FRACTION_UNIT,
        ),
        build_time_series(
            "Reservoir",
            "The used fraction of the reservoir. Until it is full, the clusters are fitted on fewer rows.",
            {"fill": query_gauge("reservoir_fill_ratio")},
            FRACTION_UNIT,
        ).max(1),
    ]


def build_drift_panels() -> list[Any]:
    return [
        build_time_series(
            "Drift score",
            "A score above the dashed line suggests drift. It falls again as the model adapts.",
            {"score": query_gauge("drift_score")},
            threshold=1,
        ).span(16),
        build_feature_bars(
            "Feature shifts at last drift",
            "Each feature's shift, in standard deviations. Empty before the first drift event.",
            "feature_drift",
            "short",
        ),
        build_time_series(
            "Feature shifts over time",
            "Shifts at each drift, in standard deviations. A single feature suggests a faulty source.",
            {"{{feature}}": query_gauge("feature_drift", "feature")},
        ),
        build_time_series(
            "Novelty",
            "A typical row scores about 0.25. Rows above the dashed line are outliers.",
            query_percentiles("novelty", 50, 99),
            threshold=0.75,
        ).max(1),
        build_time_series(
            "Re-seeds and cluster events",
            "A re-seed refits the clusters and keeps their ids. Cluster events change the set of ids.",
            {
                "re-seeds": query_increase("reseeds_total"),
                "{{kind}}": query_increase("cluster_events_total", "kind"),
            },
        ),
    ]


def build_metric_panels() -> list[Any]:
    duration = "metric_refresh_duration_seconds"
    return [
        build_stat(
            "Metric age",
            "Rows since the metric last changed. A high value is normal if searches find no better one.",
            query_gauge("metric_age_rows"),
        ).span(8),
        build_stat(
            "Time since last search",
            "Searches are rarer on a stationary stream. Empty before the first, or with --no-refresh.",
            f"time() - {query_gauge('metric_last_refresh_timestamp_seconds')}",
            "s",
        ).span(8),
        build_stat(
            "Search duration",
            "The mean since the workers started. On an unbounded source, no row waits for a search.",
            f"sum({select_series(f'{duration}_sum')}) / sum({select_series(f'{duration}_count')})",
            "s",
        ).span(8),
        build_stacked_series(
            "Refreshes",
            "Accepted changed the metric. Rejected found no better one, as is normal. Failed is an error.",
            {"{{outcome}}": query_increase("metric_refreshes_total", "outcome")},
        ),
        build_time_series(
            "Fitness",
            "The current metric's fitness on held-out rows, at each search. Higher is better.",
            {"fitness": query_gauge("metric_fitness")},
        ),
        build_feature_bars(
            "Highest feature weights",
            "Each feature's fraction of the squared distance. These mostly determine the clusters.",
            "feature_weight",
            FRACTION_UNIT,
        ).min(0),
    ]


def build_kafka_panels() -> list[Any]:
    return [
        build_stacked_series(
            "Consumer lag",
            "Records that have no result yet. If it grows in all partitions, add workers.",
            {"partition {{partition}}": query_gauge("consumer_lag", "partition")},
        ).span(12),
        build_time_series(
            "Rows per second, by worker",
            "A worker at 0 has no partition, or only idle ones.",
            {"{{instance}}": query_rate("rows_total", "instance")},
        ).span(12),
        build_time_series(
            "Model version",
            "The saved model version on each worker. Followers should stay close to the leader.",
            {"{{instance}}": query_gauge("model_version", "instance")},
            "none",
        ),
        build_time_series(
            "Rewinds",
            "Restarts from the last commit. One per rebalance is normal; repeated ones indicate an outage.",
            {"{{instance}}": query_increase("rewinds_total", "instance")},
        ),
        build_time_series(
            "Late labels per second",
            "Labels learned from the --labels topic. Always 0 without that option.",
            {"labels": query_rate("late_labels_total")},
        ),
    ]


def _build_label_variable(name: str, selector: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(name).label(name.title()).datasource(DATA_SOURCE)
    variable.query(f"label_values(marginstream_worker_info{selector}, {name})")
    variable.sort(models.VariableSort.ALPHABETICAL_ASC)
    return variable.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)


def _build_annotation(name: str, color: str, query: str, title: str) -> dashboard.AnnotationQuery:
    annotation = dashboard.AnnotationQuery().name(name).datasource(DATA_SOURCE).enable(True).icon_color(color)
    return annotation.expr(f"{query} > 0").title_format(title).step("15s")


def generate_json() -> str:
    all_instances = models.VariableOption(text="All", value="$__all")
    builder = (
        dashboard.Dashboard("marginstream")
        .uid("marginstream")
        .description("Worker health, cluster balance, drift, metric refreshes and Kafka lag.")
        .tags(["marginstream"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(_build_label_variable("pipeline", ""))
        .with_variable(
            _build_label_variable("instance", '{pipeline="$pipeline"}')
            .multi(True)
            .include_all(True)
            .all_value(".*")
            .current(all_instances)
        )
        .annotation(_build_annotation("Drift", "red", query_increase("drift_events_total"), "drift"))
        .annotation(
            _build_annotation(
                "Cluster events", "blue", query_increase("cluster_events_total", "kind"), "{{kind}}"
            )
        )
    )
    panel_ids = count(1)
    rows = {
        "Health": build_health_panels(),
        "Balance": build_balance_panels(),
        "Drift": build_drift_panels(),
        "Distance metric": build_metric_panels(),
        "Kafka": build_kafka_panels(),
    }
    for title, panels in rows.items():
        builder.with_row(dashboard.Row(title).id(next(panel_ids)))
        for panel in panels:
            builder.with_panel(panel.id(next(panel_ids)))
    return json.dumps(builder.build(), cls=JSONEncoder, indent=1, sort_keys=True) + "\n"


if __name__ == "__main__":
    JSON_PATH.write_text(generate_json())
