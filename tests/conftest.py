import logging
import os
import shutil
import sys
from io import StringIO
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from app.logs import log_as_json
from tests.support.privacy import assert_private


def require(available, reason):
    """Skip for a user who lacks something; CI must lack nothing."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of the processes that share a run, one takes all that needs HAPI, and a file's fixtures are built in one."""
    items.sort(
        key=lambda it: ("hapi" not in it.fixturenames, it.path.parent.name != "integration")
    )  # the slowest first
    for item in items:
        item.add_marker(pytest.mark.xdist_group("hapi" if "hapi" in item.fixturenames else item.path.stem))


@pytest.fixture
def logged():
    """The log as the service writes it, searched at the end for anything that must not be there."""
    stream, root = StringIO(), logging.getLogger()
    before = root.handlers[:]
    log_as_json(stream)
    root.handlers += before
    yield stream
    root.handlers = before
    assert_private(stream.getvalue())


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(monkeypatch, tmp_path, logged):
    for name in [it for it in os.environ if it.startswith("SEPSIS_CDS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SEPSIS_CDS_HOME", str(tmp_path / "home"))
    yield
    if service := sys.modules.get("tests.support.service"):
        service.Service.close_all()


@pytest.fixture(scope="session")
def postgresql():
    from tests.support.postgresql import PostgreSql, programs

    require(programs(), "needs PostgreSQL's initdb and pg_ctl")
    with PostgreSql() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def each_database(request, monkeypatch):
    """Run the test on an empty database of each kind."""
    if request.param == "postgresql":
        monkeypatch.setenv("SEPSIS_CDS_DATABASE_URL", request.getfixturevalue("postgresql").new_database())


@pytest.fixture(scope="session")
def hapi(tmp_path_factory):
    """The base URL of a real HAPI server: the one in TEST_FHIR_URL, or one started for this run."""
    if url := os.environ.get("TEST_FHIR_URL"):
        yield url.rstrip("/")
        return
    require(shutil.which("mvn") and shutil.which("javac"), "needs JDK 17 and Maven, or a HAPI server in TEST_FHIR_URL")
    log = tmp_path_factory.mktemp("hapi") / "log"
    run = ["sh", str(Path(__file__).parent / "support" / "hapi" / "run")]
    with log.open("w") as errors, Popen(run, stdin=PIPE, stdout=PIPE, stderr=errors, text=True) as server:
        url = server.stdout.readline().strip()
        require(url, f"HAPI did not start:\n{log.read_text()[-2000:]}")
        yield url


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    require(folder.is_dir(), "needs the open data sets: set TEST_DATA to their folder")
    return folder
