"""The arguments that several commands take, and what they come to."""

from collections.abc import Iterator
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
Definition = Annotated[str | None, typer.Option(help="The Sepsis-3 variant: default, nemati, liu or mimic-code.")]


def site_of(context: typer.Context, definition: str | None = None) -> "Site":
    from app.monitor.stored_site import SiteWithStore
    from app.settings import load_settings

    settings = load_settings(context.obj)
    return SiteWithStore(settings.model_copy(update={"definition": definition}) if definition else settings)


def every_chart(site: "Site", source_name: str) -> Iterator["Chart"]:
    """With a progress bar, and at the end a count of what could not be used."""
    from collections import Counter

    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    source = site.open(source_name)
    with console.status("Reading"):
        ids = source.patient_ids()
    for caveat in source.caveats:
        console.print(caveat)
    set_aside: Counter[str] = Counter()
    incomplete = 0
    for id in track(ids, "Patients", console=console, transient=True, disable=not console.is_terminal):
        chart = source.chart(id)
        set_aside.update(it.reason for it in chart.set_aside)
        incomplete += bool(chart.gaps)
        yield chart
    if source.unreadable_lines:
        console.print(f"Set aside {source.unreadable_lines:,} lines that are not FHIR JSON.")
    if set_aside:
        commonest = "; ".join(f"{reason} ({count:,})" for reason, count in set_aside.most_common(3))
        console.print(f"Set aside {set_aside.total():,} values or resources. Commonest: {commonest}.")
    if incomplete:
        console.print(f"{incomplete:,} of {len(ids):,} charts could not be read in full.")
