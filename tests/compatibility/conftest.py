import pytest


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """The samples' commands name their files by relative paths."""
    monkeypatch.chdir(tmp_path)
