import pytest

from app.access.keys import callers_by_hash
from app.errors import ConfigurationError
from app.settings import SQLITE_FILE, load_settings
from tests.support.command import run
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story

PLAIN = "http://ehr.invalid:8080/fhir"  # never dialled: requests to it go to a FaultyEhr


def test_a_new_key_is_a_clinicians_and_a_hash_with_no_role_keeps_all_three():
    entry = run("new-key").out.rpartition("=")[2].strip()
    roles = [caller.roles for caller in callers_by_hash([entry, "sha256:" + "0" * 64]).values()]
    assert roles == [{"clinician"}, {"clinician", "admin", "monitoring"}]


@pytest.mark.parametrize(
    ("variable", "advice"),
    [("SEPSIS_CDS_CENSUS_LOCATION", "SEPSIS_CDS_CENSUS_LOCATIONS?"), ("sepsis_cds_model__sepsis", "_MODELS?")],
)
def test_a_misspelt_variable_is_refused_with_the_likely_name(variable, advice, monkeypatch):
    monkeypatch.setenv(variable, "secret-token")
    result = run("serve", "--no-auth")
    assert (result.status, advice in result.err, "secret-token" in result.err) == (1, True, False)


def test_the_variables_that_kubernetes_sets_are_not_taken_for_misspellings(monkeypatch):
    for name in ("SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT", "PORT_8000_TCP_ADDR", "DB_PORT_5432_TCP"):
        monkeypatch.setenv(f"SEPSIS_CDS_{name}", "1")
    monkeypatch.setenv("SEPSIS_CDS_POLL_SECONDS", "7")
    assert load_settings().poll_seconds == 7


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    """A file in etc/, read from the working directory run/, by a user whose home is user/."""
    for name in ("etc", "run", "user"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "run")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("SEPSIS_CDS_HOME")
    return tmp_path / "etc" / "settings.toml"


@pytest.mark.parametrize(("written", "meant"), [("~/data", "user/data"), ("data", "etc/data")])
def test_home_means_what_the_manual_says_unless_a_database_lies_where_it_was_once_taken_to_be(
    written, meant, settings_file, tmp_path, logged
):
    settings_file.write_text(f'home = "{written}"')
    assert (load_settings(settings_file).home, list((tmp_path / "run").iterdir())) == (tmp_path / meant, [])

    earlier = tmp_path / "run" / written
    earlier.mkdir(parents=True)
    (earlier / SQLITE_FILE).touch()
    assert load_settings(settings_file).home == earlier
    assert "move it" in logged.getvalue()


def test_a_tilde_in_the_home_variable_is_the_users_home(settings_file, tmp_path, monkeypatch):
    monkeypatch.setenv("SEPSIS_CDS_HOME", "~/data")
    assert load_settings().home == tmp_path / "user" / "data"


def test_our_token_goes_over_plain_http_only_to_an_origin_listed_for_that():
    ehr, settings = FaultyEhr(Story().well().resources), {"fhir_url": PLAIN, "fhir_token": "ours"}
    with pytest.raises(ConfigurationError, match="plain_http_origins"):
        Service(ehr, **settings)
    Service(ehr, plain_http_origins=["http://EHR.invalid:8080"], **settings).get("/v1/patients/p/assessment")
    assert {request.headers["authorization"] for request in ehr.requests} == {"Bearer ours"}


def test_a_callers_token_does_not_go_over_plain_http():
    ehr = FaultyEhr(Story().well().resources)
    answer = Service(ehr, fhir_url=PLAIN).hook(fhirServer=PLAIN, fhirAuthorization={"access_token": "theirs"})
    assert (answer.status_code, ehr.requests) == (412, [])
