"""The concepts this service knows, read once from the TOML files in data/."""

import tomllib
from pathlib import Path
from typing import Any

from msgspec import convert

from app.terminology.concepts import Care, Drug, Measurement


def read_table(name: str) -> dict[str, Any]:
    """Return one of the data files, parsed."""
    return tomllib.loads((Path(__file__).parent / "data" / name).read_text("utf-8"))


def _measurements() -> dict[str, Measurement]:
    found: dict[str, Measurement] = {}
    for file in ("bedside.toml", "labs.toml"):
        entries = read_table(file)
        shared = {"hold_hours": entries.pop("hold_hours"), "laboratory": file == "labs.toml"}
        for name, entry in entries.items():
            answers = {text: float(value) for value, texts in entry.pop("answers", {}).items() for text in texts}
            fields = {"name": name, "index": len(found), "answers": answers, **shared, **entry}
            found[name] = convert(fields, Measurement)
    return found


def _drugs() -> dict[str, Drug]:
    file = read_table("drugs.toml")
    entries = dict(file["drugs"])
    for role, drugs in read_table("antimicrobials.toml").items():
        entries |= {name: {**entry, "role": role} for name, entry in drugs.items()}
    for name, entry in entries.items():
        if name.isalpha() and not entry.get("generic"):
            entry["spellings"] = [name, *entry.get("spellings", [])]
    entries |= {name: {**entry, "role": "fluid"} for name, entry in file["fluids"].items()}
    return {name: convert({"name": name, "label": name, **entry}, Drug) for name, entry in entries.items()}


def _care() -> dict[str, Care]:
    routes = {name: {"role": "route", **entry} for name, entry in read_table("routes.toml").items()}
    return {name: convert({"name": name, **entry}, Care) for name, entry in (read_table("care.toml") | routes).items()}


MEASUREMENTS = _measurements()
DRUGS = _drugs()
CARE = _care()
WORDS: dict[str, list[str]] = read_table("phrases.toml")

BEDSIDE = tuple(name for name, concept in MEASUREMENTS.items() if not concept.laboratory)
VENTILATOR_SETTINGS = tuple(name for name, concept in MEASUREMENTS.items() if concept.ventilator_setting)
CHRONIC_LABS = ("creatinine", "bilirubin", "platelets")  # read for the year before admission too
VASOPRESSORS = tuple(name for name, drug in DRUGS.items() if drug.role == "vasopressor")
INOTROPES = tuple(name for name, drug in DRUGS.items() if drug.role == "inotrope")
FLUIDS = tuple(name for name, drug in DRUGS.items() if drug.role == "fluid")
