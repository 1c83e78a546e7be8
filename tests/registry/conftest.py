import json
import shutil

import pytest

from app.predictors.storage import SHIPPED
from app.settings import Settings
from app.site import Site
from tests.support.site_model import site_model_folder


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
    """The registry of an empty database. A test that uses `each_database` must list that fixture first."""
    site = Site(Settings())
    yield site.registry
    site.database.close()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The folder of a model of grade `site`."""
    return site_model_folder(tmp_path_factory.getbasetemp())
