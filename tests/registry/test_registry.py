import gzip
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from app.clinical.definitions import DEFAULT
from app.errors import ConflictError, InputError, ModelError
from app.predictors.boosting import Trees
from app.predictors.storage import SHIPPED
from app.registry.archive import NAMES
from app.registry.promotion import promote
from tests.support.command import run
from tests.support.hospital import charts
from tests.support.registry_steps import actions, damage, put_live
from tests.support.story import Story, bundle, shipped_models, when


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_model_comes_back_as_it_went_in(registry, name):
    added = registry.add(SHIPPED / name, "an analyst")
    assert registry.files(name, added.version) == {file.name: file.read_bytes() for file in (SHIPPED / name).iterdir()}
    assert (registry.load(name, added.version).card.version, added.stage) == (added.version, "shadow")


def test_versions_and_their_log_cannot_be_changed(each_database, registry, variant):
    registry.add(variant("v1"), "an analyst")
    registry.add(variant("v1", data="the same, by another name"), "someone else")
    with pytest.raises(ConflictError, match="never change"):
        registry.add(variant("v1", threshold=0.5), "an analyst")
    for statement in (
        "UPDATE model_versions SET seed = 1",
        "UPDATE model_events SET actor = ''",
        "DELETE FROM model_events",
    ):
        with pytest.raises(DBAPIError, match="append-only"), registry.database.transaction() as connection:
            connection.execute(text(statement))
    assert actions(registry, "v1") == ["added"]


def test_a_stray_file_in_the_folder_is_not_kept(registry, variant):
    folder = variant("v1")
    (folder / "patients.csv").write_text("mrn")
    assert "patients.csv" not in registry.files("sepsis", registry.add(folder, "an analyst").version)


def _of_other_features(folder):
    Trees.fit(np.eye(4), np.array([True, False, True, False]), 1, {}, 0).save(folder)


@pytest.mark.parametrize(
    ("card", "harm"),
    [
        ({}, lambda folder: (folder / "trees.ubj.gz").write_bytes(gzip.compress(b"not trees"))),
        ({}, lambda folder: (folder / "trees.ubj.gz").unlink()),
        ({}, lambda folder: (folder / "model.json").write_text("[]")),
        ({}, _of_other_features),
        ({"format": 99}, str),
        ({"base_rate": 0}, str),
        ({"version": "../v1"}, str),
    ],
)
def test_a_damaged_or_incompatible_folder_is_refused(registry, variant, card, harm):
    harm(folder := variant(**{"version": "v1"} | card))
    result = run("models", "add", folder)
    assert (result.status, result.err[:6], registry.versions("sepsis")) == (1, "Error:", [])


def test_the_gate_promotes_a_good_model_only_on_enough_real_later_patients(registry, trained):
    version = registry.add(trained, "an analyst").version

    def ask(patients):
        return promote(registry, "sepsis", version, patients, DEFAULT, actor="an analyst")

    assert ask(charts(0, 600)).action == "refused"  # most of them it has seen
    simulated = ask(charts(600, 1200, origin="simulated"))
    assert [check.name for check in simulated.verdict.checks if not check.passed] == ["Real patients"]
    assert registry.deployment("sepsis").live is None
    assert ask(charts(600, 1200)).action == "promoted"
    assert registry.deployment("sepsis").live == version
    assert [entry.verdict["passed"] for entry in registry.version("sepsis", version).log[1:]] == [False, False, True]


def test_a_verdict_against_a_model_that_is_no_longer_live_does_not_count(registry, variant):
    def meanwhile():
        put_live(registry, variant("v2"))
        yield from ()

    registry.add(variant("v1"), "an analyst")
    with pytest.raises(ConflictError, match="changed"):
        promote(registry, "sepsis", "v1", meanwhile(), DEFAULT, actor="an analyst", override="A test")
    assert (registry.deployment("sepsis").live, actions(registry, "v1")) == ("v2", ["added", "refused"])


def test_onset_always_needs_a_reason(registry):
    registry.add(SHIPPED / "onset", "an analyst")
    assert "no AUPRC" in run("models", "promote", "onset", "shadow").err
    assert "one line" in run("models", "promote", "onset", "shadow", "--override", " ").err
    assert run("models", "promote", "onset", "shadow", "--override", "Reviewed").status == 0
    assert json.loads(run("models", "show", "onset", "live", "--json").out)["log"][-1]["reason"] == "Reviewed"


def test_rollback_goes_back_in_order_past_a_damaged_version_to_the_shipped_model(each_database, registry, variant):
    for version in ("v1", "v2", "v3"):
        put_live(registry, variant(version))
    damage(registry, "v2")
    assert [registry.roll_back("sepsis", "an analyst") for _ in range(2)] == ["v1", None]
    with pytest.raises(ConflictError, match="nothing to roll back"):
        registry.roll_back("sepsis", "an analyst")
    with pytest.raises(ModelError, match="SHA-256"):
        promote(registry, "sepsis", "v2", [], DEFAULT, actor="an analyst", override="Even so")


def test_a_rollback_works_however_the_version_before_fails_to_load(registry, variant, monkeypatch):
    def fail(name, folder):
        raise ModelError("Check failed:\t" + "x" * 2000)

    put_live(registry, variant("v1"))
    put_live(registry, variant("v2"))
    with pytest.raises(InputError, match="one line"):
        registry.roll_back("sepsis", "an analyst", "two\nlines")
    monkeypatch.setattr("app.registry.archive.load_and_try", fail)
    assert registry.roll_back("sepsis", "an analyst") is None
    assert registry.version("sepsis", "v1").log[-1].reason.startswith("Passed over in a rollback. Check failed: x")


def test_one_rollback_asked_for_four_times_at_once_goes_back_once(each_database, registry, variant):
    put_live(registry, variant("v1"))
    put_live(registry, variant("v2"))
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(registry.roll_back, "sepsis", "an analyst", version="v2") for _ in range(4)]
    assert sum(isinstance(attempt.exception(), InputError) for attempt in tries) == 3
    assert registry.deployment("sepsis").live == "v1"


@pytest.fixture
def assess_command(tmp_path):
    (tmp_path / "chart.json").write_text(json.dumps(bundle(Story().well().resources)))
    return ["assess", str(tmp_path / "chart.json"), "--at", when(0), "--json"]


def test_commands_use_the_promoted_model_unless_one_is_pinned(
    each_database, registry, variant, assess_command, monkeypatch
):
    def version():
        return json.loads(run(*assess_command).out)["risks"]["sepsis"]["version"]

    assert version() == shipped_models()["sepsis"].card.version
    put_live(registry, variant("v1"))
    assert version() == "v1"
    monkeypatch.setenv("SEPSIS_CDS_MODELS__SEPSIS", str(variant("pinned")))
    assert version() == "pinned"
    assert "pins sepsis" in run("models", "list").out


def test_with_no_database_a_command_makes_none_and_imports_neither_its_library_nor_the_servers(assess_command):
    program = (
        "import sys; from app.cli.main import cli; cli(standalone_mode=False);"
        "assert not {'sqlalchemy', 'fastapi'} & sys.modules.keys()"
    )
    for command in (assess_command, ["models", "list"]):
        subprocess.run([sys.executable, "-c", program, *command], check=True, capture_output=True)
    assert not Path(os.environ["SEPSIS_CDS_HOME"]).exists()
