import json
import os
import subprocess
import sys

import pytest

from marginstream.cli.main import COMMANDS
from tests.support.command import get_usage_error, run_cli, write_blobs


@pytest.fixture
def input_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_blobs(tmp_path / "blobs.csv", 60)


def get_imported_modules(*args):
    script = "import sys; from marginstream.cli.main import main; print(main(), *sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script, *args], capture_output=True, text=True, check=True
    )
    exit_code, *modules = process.stdout.splitlines()[-1].split()
    assert exit_code == "0", process.stderr
    return set(modules)


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_imports_nothing_heavy(command):
    assert not get_imported_modules(*command, "--help") & {"numpy", "pyarrow", "numba", "rich", "kafka"}


def test_replay_imports_only_what_it_needs(input_path):
    heavy_modules = {"sklearn", "matplotlib", "pandas", "kafka", "scipy.stats"}
    assert not get_imported_modules("replay", input_path, "-o", "out.csv") & heavy_modules


def test_the_command_line_overrides_a_variable_which_overrides_the_file(input_path, tmp_path, monkeypatch):
    def get_output_header(*args):
        assert run_cli("replay", input_path, "--config", "settings.toml", *args).exit_code == 0
        return (tmp_path / "out.csv").read_text().splitlines()[0]

    (tmp_path / "settings.toml").write_text(
        'k = 2\nno-refresh = true\nkeep = "tag"\nbrokers = "for another command"\n'
        '[replay]\noutput = "out.csv"\nkeep = ["x", "y"]\n[fit]\nk = 0\n'
    )
    assert get_output_header() == "row,x,y,cluster,margin,novelty"
    monkeypatch.setenv("MARGINSTREAM_KEEP", "y,kind")
    assert get_output_header() == "row,y,kind,cluster,margin,novelty"
    assert get_output_header("--keep", "x") == "row,x,cluster,margin,novelty"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("half_live = 3", "no option 'half-live'"),
        ("[replay]\nbrokers = 'b'", "no option 'brokers'"),
        ("k = 2.5", "k: expected an integer"),
        ("frozen = 'perhaps'", "expected true or false"),
        ("format = 'xml'", "expected one of"),
        ("k = = 3", "not valid TOML"),
    ],
)
def test_an_error_in_the_config_file_is_named(input_path, tmp_path, text, expected_message):
    (tmp_path / "settings.toml").write_text(text)
    assert expected_message in get_usage_error("replay", input_path, "--config", "settings.toml")


def test_an_error_in_a_variable_is_named(input_path, monkeypatch):
    monkeypatch.setenv("MARGINSTREAM_HALF_LIFE", "long")
    assert "MARGINSTREAM_HALF_LIFE: expected a number" in get_usage_error("replay", input_path)


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["missing.csv"], "missing.csv"),
        (["--config", "missing.toml"], "missing.toml"),
        (["--truth", "colour"], "colour"),
        (["-k", "0"], "-k must be at least 1"),
        (["--half-life", "nan"], "--half-life"),
        (["--rate", "0"], "--rate"),
        (["--frozen"], "--state"),
        (["--no-refresh", "--refresh-every", "9"], "mutually exclusive"),
        (["--metric", "missing.json"], "missing.json"),
        (["--nonsense"], "--nonsense"),
        (["-o", "nowhere/out.csv"], "no directory nowhere"),
        (["-o", "blobs.csv"], "would overwrite"),
        (["--rejects", "blobs.csv"], "would overwrite"),
        (["--report", "blobs.csv"], "would overwrite"),
    ],
    ids=str,
)
def test_a_usage_error_prints_one_line_and_changes_no_file(input_path, tmp_path, args, expected_message):
    (tmp_path / "out.csv").write_text("earlier results")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert expected_message in get_usage_error("replay", "-o", "out.csv", input_path, *args)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_json_logs_are_one_object_per_line(input_path):
    stderr = run_cli("replay", input_path, "-o", "out.csv", "--log-format", "json").stderr
    assert any(json.loads(line)["message"].startswith("60 rows") for line in stderr.splitlines())
    assert all(json.loads(line)["message"] for line in stderr.splitlines())


def test_control_characters_in_a_column_name_are_escaped(input_path):
    input_path.write_text(input_path.read_text().replace("x,", "x\x1b[2J,", 1))
    stderr = run_cli("replay", input_path, "-o", "out.csv").stderr
    assert "x\\x1b[2J" in stderr
    assert "\x1b" not in stderr


def test_kernels_run_without_a_writable_cache_directory(tmp_path):
    script = (
        "from marginstream.cli.startup import prepare_process; prepare_process();"
        "from marginstream.cluster.features.columns import has_infinite_value; import numpy;"
        "print(has_infinite_value(numpy.array([0, numpy.inf])))"
    )
    no_cache = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    environment = os.environ | no_cache | {"TMPDIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"True\n"
    assert not any(tmp_path.iterdir())
