import json
import shutil

import pytest

from app.clinical.definitions import DEFAULT
from app.predictors.storage import SHIPPED
from app.settings import Settings
from app.site import Site
from app.training.dispatch import trainer_for
from app.training.plan import Plan
from tests.support.hospital import charts


@pytest.fixture
def variant(tmp_path):
    """A shipped model's folder under another version, with its card changed."""

    def make(version, name="sepsis", **card):
        folder = shutil.copytree(SHIPPED / name, tmp_path / f"variant-{len(list(tmp_path.glob('variant-*')))}")
        changed = json.loads((folder / "model.json").read_bytes()) | {"version": version} | card
        (folder / "model.json").write_text(json.dumps(changed))
        return folder

    return make


@pytest.fixture
def registry():
    """Ask for `each_database` before this."""
    site = Site(Settings())
    yield site.registry
    site.database.close()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The folder of a model of grade `site`."""
    folder = tmp_path_factory.mktemp("trained")
    how = {"data": "St. Elsewhere", "population": "adults", "seed": 0, "progress": str, "plan": Plan("new")}
    trainer_for("sepsis", [], DEFAULT).train(charts(0, 600), folder, **how)
    return folder
