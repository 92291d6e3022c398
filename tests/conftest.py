import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, report a skipped server test as a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") and item.get_closest_marker("server"):
        report.outcome = "failed"
        report.longrepr = f"a server test may not be skipped in CI: {report.longrepr}"
    return report
