"""Charts from the tables of the Common Longitudinal ICU data Format (CLIF), version 2.1.

Plain numbers are converted as arrays. Every other row is restated as the FHIR resource that says the same thing and
goes through the FHIR reader, so a drug, a culture or a doubt is judged by one set of rules whatever its source.
"""

from pathlib import Path

from app.sources.clif.schema import TABLES
from app.sources.source import ChartSource
from app.terminology.lookup import Terminology


def recognises(path: Path) -> bool:
    """Return True for a folder with a file that is named as a CLIF table."""
    names = {f"clif_{table}" for table in TABLES}
    return path.is_dir() and any(file.name.lower().partition(".")[0] in names for file in path.iterdir())


def open_source(path: Path, terminology: Terminology) -> ChartSource:
    """Return the charts in a folder of CLIF tables."""
    from app.sources.clif.source import ClifSource  # pandas is slow to import

    return ClifSource(path, terminology)
