"""The arguments that several commands share, and helpers that act on them."""

import os
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from app.chart.chart import Chart
    from app.site import Site

SERVER_OR_FILES = "A FHIR base URL, or a file or folder of FHIR Bundles, NDJSON, CLIF tables or PhysioNet records"
SourceName = Annotated[
    str, typer.Argument(metavar="SOURCE", help=f"{SERVER_OR_FILES}; or `store`, for the charts that the service kept.")
]
Definition = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Which variant of Sepsis-3 to apply: default, sofa-2, nemati, liu or mimic-code."
    ),
]


def site_of(
    context: typer.Context, definition: str | None = None, *, demo: bool = False, uses_models: bool = True
) -> "Site":
    """Load the settings that `--config` names and return their site, with `--definition` applied.

    A command that loads no model passes `uses_models=False`, and is spared importing XGBoost.
    """
    if uses_models:
        import_xgboost_alone()
    from app.cache.stored_site import SiteWithStore
    from app.settings import load_settings

    settings = load_settings(context.obj)
    return SiteWithStore(settings.model_copy(update={"definition": definition}) if definition else settings, demo=demo)


def import_xgboost_alone() -> None:
    """Import XGBoost without the scikit-learn and pandas that it would bring in, which take about a second.

    It wants them only for its scikit-learn wrappers, which we do not use. Training imports scikit-learn for itself.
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


def current_user() -> str:
    """Return whoever runs this command, as the audit trail and the registry's log name them."""
    from getpass import getuser

    try:
        return f"user {getuser()}"
    except (KeyError, OSError):  # a container's user often has no name
        return f"user {os.getuid()}"
