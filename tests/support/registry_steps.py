"""What the registry's tests often do."""

from sqlalchemy import text

from app.clinical.definitions import DEFAULT
from app.registry.promotion import promote


def put_live(registry, folder):
    added = registry.add(folder, "an analyst")
    promote(registry, added.name, added.version, [], DEFAULT, actor="an analyst", override="A test")


def damage(registry, version):
    """As a failing disk would, past the database's own guard."""
    table = " ON model_versions" * registry.database.is_postgresql
    with registry.database.transaction() as connection:
        connection.execute(text(f"DROP TRIGGER IF EXISTS model_versions_no_update{table}"))
        connection.execute(text("UPDATE model_versions SET archive = :a WHERE version = :v"), {"a": b"?", "v": version})


def actions(registry, version, name="sepsis"):
    return [it.action for it in registry.version(name, version).log]
