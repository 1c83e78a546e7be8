"""Reads the open data sets for the benchmarks of the models."""

from dataclasses import replace
from pathlib import Path

from app.chart.chart import Chart
from app.settings import Settings
from app.site import Site


def read_icu_charts(folder: Path) -> list[Chart]:
    """Read every chart in a folder with default settings, without the admissions that never reached an ICU."""
    source = Site(Settings.model_construct()).open(str(folder))
    charts = []
    for chart in map(source.chart, source.patient_ids()):
        admissions = {encounter.admission for encounter in chart.encounters if encounter.kind == "icu"}
        encounters = [encounter for encounter in chart.encounters if encounter.admission in admissions]
        if encounters:
            charts.append(replace(chart, encounters=encounters))
    return charts
