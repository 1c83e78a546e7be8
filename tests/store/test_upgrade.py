"""revision_0003.json is what the service stored at that revision, of a made-up patient in shock."""

import json
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import MetaData, select

from app.predictors.storage import SHIPPED
from app.settings import Settings
from app.site import Site
from app.store import audit
from app.store.compression import decompress
from app.store.tables import metadata
from tests.support.service import EHR, FaultyEhr, Service

STORED = json.loads((Path(__file__).parent / "revision_0003.json").read_text())


def restored(row):
    """Return a row of the JSON file with its binary columns as bytes."""
    binary = {name: value for name, value in row.items() if isinstance(value, dict) and "hex" in value}
    return row | {name: bytes.fromhex(value["hex"]) for name, value in binary.items()}


@pytest.mark.usefixtures("each_database")
def test_a_database_of_revision_0003_opens_with_nothing_lost(monkeypatch):
    upgrade, tables = command.upgrade, MetaData()
    with monkeypatch.context() as then:
        then.setattr(command, "upgrade", lambda config, _: upgrade(config, "0003"))
        then.setattr(audit, "record", lambda *_, **__: None)
        old = Site(Settings())
        version = old.registry.add(SHIPPED / "preshock", "an analyst").version
    with old.database.transaction() as connection:
        tables.reflect(connection)
        for name, rows in STORED.items():
            connection.execute(tables.tables[name].insert(), list(map(restored, rows)))
    old.database.close()

    service = Service(FaultyEhr([]))
    (entry,) = service.get("/v1/audit")["entries"]
    assert (entry["actor"], entry["action"], entry["model"]) == ("an analyst", "added", f"preshock/{version}")
    with service.site.database.reading() as connection:
        for name, rows in STORED.items():
            kept = [dict(it) for it in connection.execute(select(metadata.tables[name])).mappings()]
            assert all(any(restored(row).items() <= it.items() for it in kept) for row in rows), name
    (bed,) = service.get("/v1/census")["patients"]
    assert (bed["source"], bed["state"], bed["alert"]["status"]) == (f"{EHR}/", "septic-shock", "acknowledged")
    assert service.get("/v1/patients/p/history")["history"][0]["cards"][0]["feedback"][0]["outcome"] == "accepted"
    assert all("Septic shock" in service.request("GET", it).text for it in ("/", "/patients/p"))


def test_what_was_compressed_at_revision_0009_can_still_be_read():
    stored = bytes.fromhex("28b52ffd2461550000107b7d0100ac454d4c08ea47cf05")
    assert (
        decompress(stored)
        == '{"state":"sepsis","definition":"default","cannot_assess":[],"read_failed":false,"deceased":false}'
    )
