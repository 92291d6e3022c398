import re

from tests.support.command import run_cli


def test_the_demo_keeps_its_ids_under_drift_and_adds_one_for_the_fault():
    exit_code, stderr = run_cli("demo")
    assert exit_code == 0
    frames = re.findall(r"(?m)(?:^\|.*\n)+", stderr)
    ids_by_frame = [set(re.findall(r"\d", frame)) for frame in frames]
    assert [len(ids) for ids in ids_by_frame] == [3, 3, 4]
    assert ids_by_frame[0] == ids_by_frame[1] < ids_by_frame[2]
    assert float(re.search(r"stream ARI ([\d.]+)", stderr)[1]) > 0.9
