"""The schema, purging and retention, on both databases."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text

from app.errors import StoreError
from app.store.tables import metadata
from tests.support.command import run
from tests.support.service import EHR, FaultyEhr, Service
from tests.support.story import Story, bundle, when

PERSONAL = ("patients", "charts", "assessments", "alerts", "cards", "feedback", "outbox")


def row_counts(service):
    with service.site.database.reading() as connection:
        return {it: connection.scalar(select(func.count()).select_from(metadata.tables[it])) for it in PERSONAL}


def with_everything_stored(id="p", **settings):
    webhook = {"webhook_url": "http://127.0.0.1:9/webhook", "webhook_secret": "s" * 16}
    service = Service(FaultyEhr(Story(id=id).in_shock().resources), **webhook, **settings)
    service.request("PUT", "/v1/census", json={"patients": [id]})
    card = service.poll().hook(id, fhirServer=EHR).json()["cards"][0]["uuid"]
    feedback = [{"card": card, "outcome": "accepted", "outcomeTimestamp": when(0)}]
    service.request("POST", "/cds-services/sepsis-risk/feedback", json={"feedback": feedback})
    assert all(row_counts(service).values())
    return service


@pytest.mark.usefixtures("each_database")
def test_the_migrations_build_the_schema_that_the_code_uses():
    with Service().site.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@pytest.mark.usefixtures("each_database")
def test_what_is_stored_is_there_after_a_restart_and_gone_after_a_purge():
    with_everything_stored()
    restarted = Service()
    assert restarted.alerts()[0]["status"] == "acknowledged"
    assert run("purge", "p").status == 0
    assert not any(row_counts(restarted).values())
    assert restarted.request("DELETE", "/v1/patients/p").status_code == 404


def test_a_purged_patient_is_not_in_the_sqlite_files_which_only_their_owner_reads():
    service = with_everything_stored("a-very-distinct-id")
    assert service.request("DELETE", "/v1/patients/a-very-distinct-id").status_code == 204
    files = list(service.site.settings.home.iterdir())
    assert not any(b"a-very-distinct-id" in it.read_bytes() for it in files)
    assert {it.stat().st_mode & 0o077 for it in files} == {0}


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize("days", [None, 30])
def test_old_data_is_deleted_only_if_retention_is_set_and_once_it_is_delivered(days):
    service = with_everything_stored(retention_days=days)
    service.request("PUT", "/v1/census", json={"patients": []})
    service.poll(31 * 24)
    assert row_counts(service)["outbox"] >= 2  # undelivered, so kept whatever its age
    with service.site.database.transaction() as connection:
        connection.execute(text("UPDATE outbox SET due_at = NULL"))
    assert bool(row_counts(service.poll(32 * 24))["assessments"]) is (days is None)


def test_assessing_a_bundle_or_a_well_patient_who_is_not_polled_stores_nothing():
    service = Service()
    service.request("POST", "/v1/assessments", json=bundle(Story().in_shock().resources))
    service.hook(prefetch={"all": bundle(Story().well().resources)})
    assert not any(row_counts(service).values())


@pytest.mark.usefixtures("each_database")
def test_a_nul_in_outside_text_is_stored_as_a_replacement_character():
    service, reason = Service(), {"userComment": "a\0b"}
    feedback = [{"card": "\0", "outcome": "overridden", "outcomeTimestamp": when(0), "overrideReason": reason}]
    service.request("POST", "/cds-services/sepsis-risk/feedback", json={"feedback": feedback}).raise_for_status()
    with service.site.database.reading() as connection:
        assert connection.scalar(text("SELECT comment FROM feedback")) == "a\ufffdb"


def test_a_database_from_a_newer_release_is_refused():
    with Service().site.database.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer"):
        Service()


def test_without_its_database_the_service_is_not_ready_and_still_gives_cards(postgresql):
    service = Service(FaultyEhr(Story().in_shock().resources), database_url=postgresql.new_database())
    postgresql.crash()
    try:
        assert [service.request("GET", it).status_code for it in ("/health", "/ready", "/v1/alerts")] == [200, 503, 503]
        assert service.headlines(fhirServer=EHR)[0][0] == "critical"
    finally:
        postgresql.start()
    assert service.request("GET", "/ready").status_code == 200
