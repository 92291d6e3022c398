"""Runs the benchmarks, and prints their results as Markdown tables."""

import argparse
import platform
from importlib import import_module
from pathlib import Path

# Each is a module of this package with a function `main(data_directory)`.
BENCHMARK_NAMES = (
    *("quality", "ablation", "drift", "paper", "metric"),
    *("speed", "costs", "replay", "fit", "startup", "memory", "stats"),
    *("kafka", "kafka_latency", "kafka_quality", "kafka_crashes"),
)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", choices=BENCHMARK_NAMES, help="the benchmarks to run (default: all)"
    )
    parser.add_argument("--data", type=Path, help="a directory with real data in streams/ and tables/")
    arguments = parser.parse_args()
    print(f"Python {platform.python_version()} on {platform.machine()}")
    for name in arguments.names or BENCHMARK_NAMES:
        print(f"\n## {name}", flush=True)
        import_module(f"benchmarks.{name}").main(arguments.data)
