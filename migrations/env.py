"""Alembic's entry point. The service migrates on start, inside its own transaction."""

from alembic import context

import app.store.model_versions
import app.store.monitoring
import app.store.reports
import app.store.sessions  # noqa: F401  (these add their tables to the metadata)
from app.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
