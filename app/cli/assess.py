"""The `assess` and `timeline` commands."""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.arguments import Definition, SourceName, site_of
from app.cli.output import print_json
from app.errors import InputError
from app.plural import plural

if TYPE_CHECKING:
    from app.chart.chart import Chart

MOST_LISTED = 100  # patients to choose from


def assess(
    context: typer.Context,
    source: SourceName,
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="The patient's id, if SOURCE holds more than one.")
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Assess as of this time, such as 2027-01-02T05:00:00Z. Default: now."),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the full assessment as JSON, not the card.")] = False,
    definition: Definition = None,
) -> None:
    """Assess one patient, and show the card that a clinician would get."""
    from app.assessment.assess import assess
    from app.chart.time import HOUR, iso, parse_moment
    from app.chart.untrusted import CLOCK_TOLERANCE, ends_soon_after, with_future_doubts

    moment = time.time() if at is None else parse_moment(at)
    site = site_of(context, definition)
    charts = site.open(source)
    if patient is None:
        patient = _only_patient(charts.patient_ids())
    chart = charts.chart(patient, moment)
    is_now = abs(moment - time.time()) <= CLOCK_TOLERANCE
    if is_now:
        chart = with_future_doubts(chart, moment)
    for caveat in charts.caveats:
        typer.echo(caveat, err=True)
    assessment = assess(chart, moment, site.config)
    if not is_now and (last := ends_soon_after(chart, moment)):
        hours = round((last - moment) / HOUR, 1)
        typer.echo(
            f"Entries up to {hours:g} h after this time are left out. If it was the present, the EHR's clock is ahead.",
            err=True,
        )
        if assessment.state == "cannot-assess":  # a clock that is ahead may be the cause, so have the card say so
            assessment = assess(with_future_doubts(chart, moment), moment, site.config)
    if json:
        print_json(assessment)
    else:
        from app.cards.card import card_for
        from app.cards.small_print import small_print
        from app.cli.display import show_card

        reason = "the patient has died" if assessment.deceased else "sepsis criteria not met"
        card = card_for(assessment, policy=site.policy, linked=True)
        show_card(f"{patient} at {iso(moment)}", card, f"No card: {reason}.", small_print(assessment))
    if assessment.score is None:
        _suggest_times(chart)


def _only_patient(ids: list[str]) -> str:
    if len(ids) == 1:
        return ids[0]
    listed = "".join(f"\n  {id if id.isprintable() else ascii(id)}" for id in ids[:MOST_LISTED])
    more = f"\n  and {len(ids) - MOST_LISTED:,} more" if len(ids) > MOST_LISTED else ""
    raise InputError(f"SOURCE holds {len(ids):,} patients. Choose one with --patient ID.{listed}{more}")


def _suggest_times(chart: "Chart") -> None:
    from app.chart.stays import all_stays
    from app.chart.time import iso

    if stays := all_stays(chart):
        print(f"The last stay is from {iso(stays[-1].start)} to {iso(stays[-1].end)}: try --at.", file=sys.stderr)


def timeline(
    context: typer.Context,
    source: SourceName,
    out: Annotated[Path, typer.Option(help="The CSV file to write.", dir_okay=False)],
    definition: Definition = None,
    hindsight: Annotated[
        bool, typer.Option("--hindsight", help="Count each result from when it was drawn, not when it was reported.")
    ] = False,
    ungated: Annotated[
        bool,
        typer.Option("--ungated", help="Run every model in every hour, even outside the patients it is meant for."),
    ] = False,
) -> None:
    """Write a CSV of every stay's scores, state and risks, as they were known at each hour."""
    from contextlib import closing
    from itertools import chain
    from tempfile import TemporaryDirectory

    from app.assessment.timeline import Part, timeline_parts, write_parts
    from app.cli.reading import SourceReader

    if out.exists() and (not out.is_file() or (Path(source).exists() and out.samefile(source))):
        raise InputError(f"--out must be an ordinary file other than SOURCE, and {out} is not.")
    site = site_of(context, definition)
    config = replace(site.config, ungated=ungated)

    def parts_of(charts: Iterator["Chart"]) -> list[Part]:
        return list(timeline_parts((chart.in_hindsight() if hindsight else chart for chart in charts), config))

    chunks = SourceReader(site.open(source)).in_chunks(parts_of)
    # Written aside and moved into place, so that a failed run leaves the last good file as it was.
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=".timeline-") as folder:
        draft = Path(folder) / out.name
        draft.touch(mode=0o600)
        with draft.open("w", encoding="utf-8", newline="") as stream, closing(chunks):
            stays, hours = write_parts(chain.from_iterable(chunks), stream)
        if not stays:
            raise InputError("SOURCE holds patients but no stay: no hospital Encounter, and no recognised measurement.")
        draft.replace(out)
    print(f"Wrote {plural(hours, 'hour')} of {plural(stays, 'stay')} to {out}.", file=sys.stderr)
