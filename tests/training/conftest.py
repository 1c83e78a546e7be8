import pytest

from app.predictors.storage import load_model
from tests.support.site_model import site_model_folder


@pytest.fixture(scope="session")
def site_folder(tmp_path_factory):
    return site_model_folder(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def site_model(site_folder):
    return load_model("sepsis", site_folder)
