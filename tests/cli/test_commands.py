import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from app.access.keys import key_hash
from app.errors import ConfigurationError
from app.settings import load_settings
from tests.support.command import run
from tests.support.story import NOW, Story, bundle


def test_the_version_is_the_changelog_s_latest():
    latest = re.search(r"^## (.+)", (Path(__file__).parents[2] / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert run("--version").out == f"sepsis-cds {latest}\n"


def test_no_auth_is_refused_off_loopback():
    result = run("serve", "--no-auth", "--host", "0.0.0.0")
    assert (result.status, "loopback only" in result.err) == (1, True)


def test_a_new_key_opens_a_real_server_whose_log_names_no_patient(monkeypatch):
    key, digest = re.search(r"Bearer (\S+).*=(\S+)", run("new-key").out, re.DOTALL).groups()
    monkeypatch.setenv("SEPSIS_CDS_API_KEYS", f"{key_hash('another')}, {digest}")
    command = [sys.executable, "-c", "from app.cli.main import main; main()", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            url = next(found[0] for line in server.stdout if (found := re.search(r"http://127.0.0.1:\d+", line)))
            path, body = (
                f"{url}/v1/assessments?patient=secret-id&at=2027-01-02T12:00Z",
                Story(id="secret-id").in_shock(),
            )
            assert httpx.post(path, json=bundle(body.resources)).status_code == 401
            found = httpx.post(
                path, json=bundle(body.resources), headers={"Authorization": f"Bearer {key}"}, timeout=60
            )
            assert found.json()["state"] == "septic-shock"
        finally:
            server.terminate()
        assert "secret-id" not in server.stdout.read()


def test_help_imports_none_of_the_heavy_libraries():
    check = "import sys, app.cli.main; assert not {'numpy', 'fastapi', 'pydantic', 'xgboost'} & sys.modules.keys()"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize(
    ("command", "imported"), [("models list", ["xgboost"]), ("check p.json", ["xgboost"]), ("purge p", [])]
)
def test_a_command_imports_xgboost_only_for_models_and_then_without_scikit_learn(tmp_path, command, imported):
    (tmp_path / "p.json").write_text(json.dumps(bundle(Story().well().resources)))
    on_exit = "lambda: print(sorted({'xgboost', 'sklearn', 'pandas'} & sys.modules.keys()))"
    program = f"import atexit, sys; atexit.register({on_exit}); from app.cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, *command.split()], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert result.stdout.splitlines()[-1] == str(imported)


def test_variables_win_over_the_file_whose_paths_are_its_own(tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text('definition = "liu"\nfhir_timeout = 3\noverlays = ["site.toml"]\n')
    monkeypatch.setenv("SEPSIS_CDS_DEFINITION", "nemati")
    settings = load_settings(tmp_path / "s.toml")
    assert (settings.definition, settings.fhir_timeout, settings.overlays) == (
        "nemati",
        3,
        [str(tmp_path / "site.toml")],
    )


@pytest.mark.parametrize(("text", "topics"), [("sepsis, risk", ["sepsis", "risk"]), ("[]", []), ("", None)])
def test_topics_are_listed_in_a_variable_and_a_blank_one_silences_nothing(monkeypatch, text, topics):
    monkeypatch.setenv("SEPSIS_CDS_TOPICS", text)
    assert load_settings().topics == topics


@pytest.mark.parametrize(("text", "cause"), [('fhir_ur = "secret"', "fhir_ur"), ('api_keys = ["secret"]', "api_keys")])
def test_a_wrong_setting_is_named_and_its_value_is_not(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(ConfigurationError, match=cause) as raised:
        load_settings(tmp_path / "s.toml")
    assert "secret" not in str(raised.value)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated") / "patients"
    assert run("simulate", "--out", folder, "--patients", 500).status == 0
    return folder


def test_train_evaluate_and_serve_a_model_whose_grade_follows_its_data(simulated, tmp_path, monkeypatch):
    out = tmp_path / "model"
    assert "Grade simulated" in run("train", "sepsis", simulated, "--out", out).out
    assert "Performance (simulated)" in (out / "README.md").read_text()
    assert "not empty" in run("train", "sepsis", simulated, "--out", out).err

    figures = json.loads(run("evaluate", "sepsis", simulated, "--model", out, "--json").out)
    assert figures["model"]["auroc_by_hour"]["value"] > figures["comparators"]["SIRS"]["auroc_by_hour"]["value"]

    (tmp_path / "p.json").write_text(json.dumps(bundle(Story().well().resources)))
    monkeypatch.setenv("SEPSIS_CDS_MODELS__SEPSIS", str(out))
    assess = ("assess", tmp_path / "p.json", "--json", "--at", NOW.isoformat())
    assert json.loads(run(*assess).out)["risks"]["sepsis"]["grade"] == "simulated"
    (out / "trees.ubj.gz").write_bytes((out / "trees.ubj.gz").read_bytes()[:500])
    assert "does not hold a sepsis model" in run(*assess).err


def test_too_few_cases_is_a_refusal_that_says_how_many_are_needed(tmp_path):
    run("simulate", "--out", tmp_path / "few", "--patients", 20)
    assert "at least 40 stays" in run("train", "sepsis", tmp_path / "few").err
