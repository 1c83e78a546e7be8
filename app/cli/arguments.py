"""The arguments that several commands share, and helpers that act on them."""

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from app.chart.chart import Chart
    from app.site import Site

SourceName = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A FHIR base URL, a Bundle file, a folder of NDJSON, Bundles or PhysioNet records, or `store`.",
    ),
]
Definition = Annotated[
    str | None, typer.Option(help="The Sepsis-3 variant: default, sofa-2, nemati, liu or mimic-code.")
]


def site_of(context: typer.Context, definition: str | None = None, *, demo: bool = False) -> "Site":
    """Load the settings that `--config` names and return their site, with `--definition` applied."""
    from app.cache.stored_site import SiteWithStore
    from app.settings import load_settings

    settings = load_settings(context.obj)
    return SiteWithStore(settings.model_copy(update={"definition": definition}) if definition else settings, demo=demo)


def import_for_scoring() -> None:
    """Import XGBoost without letting it import scikit-learn.

    That would take half a second, and only training needs it.
    """
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import_module("xgboost")
        finally:
            del sys.modules["sklearn"]


def every_chart(site: "Site", source_name: str) -> Iterator["Chart"]:
    """Yield each chart of a SOURCE, with a progress bar and a final count of what could not be read."""
    from app.cli.reading import SourceReader

    yield from SourceReader(site.open(source_name)).charts()
