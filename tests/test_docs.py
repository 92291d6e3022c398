"""Runs the examples in the docs, page by page, as a reader would type them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.datasets import load_wine

from tests.support import command, kafka
from tests.support.broker import find_free_ports

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need Docker or certificates, or run this test themselves. Mutual TLS has its own tests.
SKIPPED_COMMANDS = re.compile(r"^(make|docker) |--tls-cert")
# These variables make the examples terminate, and within seconds.
FAST_SETTINGS = {"MARGINSTREAM_UNTIL_IDLE": "1", "MARGINSTREAM_BUDGET": "60", "MARGINSTREAM_SEEDS": "2"}


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def find_commands(page):
    lines = "".join(find_code_blocks(page, "sh")).splitlines()
    lines += [
        line[2:] for line in "".join(find_code_blocks(page, "console")).splitlines() if line.startswith("$ ")
    ]
    return [line.partition(" #")[0].strip() for line in lines if not SKIPPED_COMMANDS.search(line)]


def parametrize_pages(predicate):
    return pytest.mark.parametrize("page", [*filter(predicate, PAGES)], ids=lambda page: page.stem)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The working directory, with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["readings.csv", "day1.csv", "day2.csv"]):
        lines = command.make_blob_lines(800, seed)
        Path(name).write_text("".join(["x,y,class,site\n", *lines[1:]]))
    Path("app.jsonl").write_text(
        "".join(json.dumps(record) + "\n" for record in kafka.make_blob_records(800))
    )
    load_wine(as_frame=True).frame.rename(columns={"target": "label"}).to_csv("wine.csv", index=False)
    return tmp_path


@parametrize_pages(lambda page: find_code_blocks(page, "python"))
def test_python_examples_run(page, working_directory):
    namespace = {}
    for block in find_code_blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)


def adapt_to_test_broker(lines):
    """Return `lines` and their environment for the test broker, on a new topic with one invalid record."""
    topic = kafka.Topic()
    topic.produce_records([*kafka.make_blob_records(800), b"not JSON"])
    replacements = {
        r"HOST:9092": topic.address,
        r"\breadings\b(?!\.csv)": topic.name,
        r"9464": str(find_free_ports(1)[0]),
        r"--model 17": "--model 1",
        r" --partitions 4": "",
    }
    for pattern, replacement in replacements.items():
        lines = [re.sub(pattern, replacement, line) for line in lines]
    return lines, {"MARGINSTREAM_BROKERS": topic.address}


@pytest.mark.server
@pytest.mark.xdist_group("kafka")
@parametrize_pages(find_commands)
def test_shell_examples_run(page, working_directory):
    lines, settings = find_commands(page), {}
    for program in ("jq", "kcat"):
        if any(f"{program} " in line for line in lines) and not shutil.which(program):
            pytest.skip(f"an example needs {program}")
    if any("HOST:9092" in line for line in lines):
        lines, settings = adapt_to_test_broker(lines)
    if any("inspect model" in line for line in lines):
        command.run_cli("replay", "day1.csv", "--state", "model", "-o", "day1.out.csv")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for line in lines:
        script = line.replace("sensor-dump", "cat readings.csv")
        with subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", script],
            env=os.environ | path | FAST_SETTINGS | settings,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            if "--follow" in line:
                output = Path(line.split()[-1])
                command.wait_until(lambda: output.exists() and output.stat().st_size)  # noqa: B023
                process.terminate()
            stderr = process.communicate(timeout=command.TIMEOUT_SECONDS)[1]
        assert process.returncode == 0, f"{line}\n{stderr}"


def test_the_example_of_a_settings_file_is_applied(working_directory):
    [settings] = find_code_blocks(ROOT / "docs" / "command-line.md", "toml")
    Path("settings.toml").write_text(settings)
    Path("in.csv").write_text("".join(["x,y,site,comment\n", *command.make_blob_lines(800)[1:]]))
    assert command.run_cli("replay", "in.csv", "--config", "settings.toml").exit_code == 0
    assert len({line.split(",")[1] for line in Path("clusters.csv").read_text().splitlines()[1:]}) == 8


@parametrize_pages(lambda page: True)
def test_relative_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                link
            )
