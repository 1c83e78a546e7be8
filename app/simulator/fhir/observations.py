"""Charted values, lab results and monitor data as Observations."""

import math
from collections.abc import Iterator, Mapping

from app.chart.arrays import Floats
from app.simulator.constants import CODES
from app.simulator.events import BeatStrip, ChartedSeries
from app.simulator.fhir.elements import HL7, LOINC, ChartView, Json, concept, quantity
from app.simulator.monitor import BLOCK

MEASURES = CODES["observations"]
COMPONENTS = {"blood_pressure": ("sbp", "dbp", "map"), "gcs": ("gcs_eye", "gcs_verbal", "gcs_motor")}
CATEGORIES = f"{HL7}/observation-category"


def observation(view: ChartView, name: str, code: Json, category: str, minute: int) -> Json:
    """Return a final Observation, to which the caller adds the time and the value."""
    resource = view.resource("Observation", name.replace("_", "-"))
    resource["status"] = "final"
    resource["category"] = [{"coding": [{"system": CATEGORIES, "code": category}]}]
    resource["code"] = code
    resource["encounter"] = view.encounter(minute)
    return resource


def charted(view: ChartView, chart: Mapping[str, ChartedSeries]) -> Iterator[Json]:
    """Yield an Observation for each bedside value taken, and each lab result issued, so far."""
    values = {name: _rounded(name, series.values) for name, series in chart.items()}
    in_panels = {part for parts in COMPONENTS.values() for part in parts}
    for name in ["blood_pressure", *(name for name in chart if name not in in_panels)]:
        parts = COMPONENTS.get(name, ())
        series = chart[parts[0] if parts else name]
        known = series.taken if series.issued is None else series.issued
        for number, (taken, issued) in enumerate(zip(series.taken.tolist(), known.tolist(), strict=True)):
            if issued > view.now:
                continue
            resource = observation(view, f"{name}-{number}", _code(name), MEASURES[name]["category"], taken)
            resource["effectiveDateTime"] = view.time(taken)
            if series.issued is not None:
                resource["issued"] = view.time(issued)
            if name in values and (value := values[name][number]) is not None:
                resource["valueQuantity"] = quantity(value, MEASURES[name]["unit"])
            if parts:
                resource["component"] = [
                    {"code": _code(part), "valueQuantity": quantity(value, MEASURES[part]["unit"])}
                    for part in parts
                    if (value := values[part][number]) is not None
                ]
            yield resource


def monitored(view: ChartView, streams: Mapping[str, Floats]) -> Iterator[Json]:
    """Yield each finished half hour of monitor data as an Observation with SampledData."""
    for name, stream in streams.items():
        samples = ["E" if math.isnan(value) else str(value) for value in stream.round(1).tolist()]
        for number, start in enumerate(range(view.icu_arrival, view.end, BLOCK)):
            block = samples[start : start + BLOCK]
            end = start + len(block)
            if end <= view.now and set(block) != {"E"}:
                resource = observation(view, f"minute-{name}-{number}", _code(name), "vital-signs", start)
                yield resource | _sampled(view, start, end, 60_000, MEASURES[name]["unit"], block)


def beat_intervals(view: ChartView, strips: list[BeatStrip]) -> Iterator[Json]:
    """Yield each finished ECG strip as an Observation with SampledData."""
    for number, strip in enumerate(strips):
        if strip.end <= view.now:
            code = concept("Beat-to-beat RR intervals", "urn:sepsis-cds:concept", "rr_interval")
            samples = [str(interval) for interval in strip.intervals_ms.round().astype(int).tolist()]
            # SampledData demands a fixed period, which beats do not have: their mean stands in.
            sampled = _sampled(view, strip.start, strip.end, round(strip.intervals_ms.mean()), "ms", samples)
            yield observation(view, f"beats-{number}", code, "procedure", strip.start) | sampled


def _sampled(view: ChartView, start: int, end: int, period_ms: int, unit: str, samples: list[str]) -> Json:
    data = {"origin": quantity(0, unit), "period": period_ms, "dimensions": 1, "data": " ".join(samples)}
    return {"effectivePeriod": view.period(start, end), "issued": view.time(end), "valueSampledData": data}


def _code(name: str) -> Json:
    return concept(MEASURES[name]["name"], LOINC, MEASURES[name]["loinc"])


def _rounded(name: str, values: Floats) -> list[float | None]:
    digits = MEASURES[name]["digits"] or None
    return [None if math.isnan(value) else round(value, digits) for value in values.tolist()]
