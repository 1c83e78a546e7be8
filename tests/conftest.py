import os
from pathlib import Path

import pytest


def require(available, reason):
    """Skip for a user who lacks something; CI must lack nothing."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    require(folder.is_dir(), "needs the open data sets: set TEST_DATA to their folder")
    return folder
