"""Types that validate what paths, queries and bodies hold."""

from typing import Annotated

from fastapi import Path, Query
from msgspec import Meta

PRINTABLE = r"^[^\x00-\x1f]{1,256}$"
Text = Annotated[str, Meta(pattern=PRINTABLE)]
Id = Annotated[str, Path(pattern=PRINTABLE)]
Filter = Annotated[str | None, Query(pattern=PRINTABLE)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Before = Annotated[int | None, Query(ge=1, lt=2**63)]
