"""How often `check` proposes the right concept for an Observation code, and how often a wrong one.

    python benchmarks/check_mapping.py SITE...

A SITE is a folder of MIMIC-IV on FHIR, read with its overlay off and scored against that overlay, or a naming style
from tests/check/styles, in which 60 simulated patients are recoded. A style is TOML:

    system         of its codes, which are opaque
    panels         whether blood pressure and GCS keep their components, or become rows of their own
    categories     false to send Observations with no category
    [rows]         concept = { name, unit, factor, offset }
    [distractors]  name = { like = concept, factor or always, unit, flowsheet, is }: made from every third value of
                   that concept. `is` names its concept, if it truly has one
    [others]       the simulator's name for a drug, culture or procedure = the local one

Only proposals that are not commented out count. Intervals are 95%: Wilson's for codes, and for observations a
bootstrap over codes, since a code's observations are all right or all wrong together.
"""

import sys
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec
import numpy as np

from app.check.draft import draft_overlay
from app.check.sample import sample_files
from app.evaluation import Bootstrap, Estimate, wilson
from app.simulator import shared_resources, simulate_cohort
from app.simulator.constants import CODES
from app.terminology.catalog import MEASUREMENTS
from app.terminology.lookup import Terminology

Json = dict[str, Any]
Truth = dict[tuple[str | None, str | None], str]

SOFA = {
    *("pao2", "pf_ratio", "fio2", "platelets", "bilirubin", "map", "sbp", "dbp", "creatinine", "urine", "urine_24h"),
    *("gcs", "gcs_eye", "gcs_verbal", "gcs_motor", "weight", "artificial_airway", "gas_site"),
}
SCORED = {*MEASUREMENTS, "gas_site"}
_CONCEPT_OF = {entry["loinc"]: name for name, entry in CODES["observations"].items()}


def simulated(patients: int, seed: int) -> list[Json]:
    """Return a simulated cohort's resources."""
    cohort = simulate_cohort(patients, seed=seed, start=datetime(2026, 3, 1, tzinfo=UTC))
    return [*shared_resources(), *(resource for patient in cohort for resource in patient.resources())]


def write(resources: list[Json], file: Path) -> Path:
    """Write resources to an NDJSON file, and return its path."""
    file.write_bytes(msgspec.json.Encoder().encode_lines(resources))
    return file


class Style:
    """One hospital's way of naming its codes. `truth` collects the concept of each code that it makes up."""

    def __init__(self, file: Path) -> None:
        self._style = tomllib.loads(file.read_text("utf-8"))
        self.truth: Truth = {}

    def recode(self, resources: list[Json]) -> list[Json]:
        """Return the resources under this hospital's codes, with its distractors added."""
        return [
            recoded for place, resource in enumerate(resources) for recoded in self._recode(resource, place % 3 == 0)
        ]

    def _coded(self, name: str, concept: str | None = None, role: str = "") -> Json:
        system, code = self._style["system"], "c" + sha256((role + name).encode()).hexdigest()[:6]
        if concept:
            self.truth[system, code] = concept
        return {"coding": [{"system": system, "code": code, "display": name}]}

    def _recode(self, resource: Json, with_distractors: bool) -> Iterator[Json]:
        code = resource.get("code", {}).get("coding", [{}])[0].get("code")
        if resource["resourceType"] != "Observation" or code not in _CONCEPT_OF:
            fields = (it for it in ("code", "type", "medicationCodeableConcept") if isinstance(resource.get(it), dict))
            local = {it: self._style["others"].get(resource[it].get("text")) for it in fields}
            yield resource | {it: self._coded(name, role="other") for it, name in local.items() if name}
            return
        dropped = ("component", "valueQuantity", *(() if self._style.get("categories", True) else ("category",)))
        bare = {key: value for key, value in resource.items() if key not in dropped}
        parts = dict(self._part(it) for it in (resource, *resource.get("component", ())) if "valueQuantity" in it)
        if self._style["panels"] and "component" in resource:
            panel = _CONCEPT_OF[code]
            parent = parts.get(panel) or {"code": self._coded(self._style["rows"][panel]["name"])}
            yield bare | parent | {"component": [it for it in parts.values() if it is not parent]}
        else:
            yield from (bare | part | {"id": f"{bare['id']}-{place}"} for place, part in enumerate(parts.values()))
        for place, (name, how) in enumerate(self._style["distractors"].items() if with_distractors else ()):
            if how["like"] in parts:
                extra = bare | {"id": f"{bare['id']}-x{place}", "code": self._coded(name, how.get("is"), "distractor")}
                if how.get("flowsheet"):
                    extra = {key: value for key, value in extra.items() if key not in ("issued", "category")}
                yield extra | {"valueQuantity": _converted(parts[how["like"]]["valueQuantity"], how)}

    def _part(self, part: Json) -> tuple[str, Json]:
        concept = _CONCEPT_OF[part["code"]["coding"][0]["code"]]
        how = self._style["rows"][concept]
        return concept, {
            "code": self._coded(how["name"], concept),
            "valueQuantity": _converted(part["valueQuantity"], how),
        }


def _converted(quantity: Json, how: Json) -> Json:
    value = how.get("always", round(quantity["value"] * how.get("factor", 1) + how.get("offset", 0), 4))
    unit = how.get("unit", quantity.get("unit"))
    return {"value": value} | ({"unit": unit} if unit else {})


class ScoredCode(NamedTuple):
    """One code, with its true concept and the one that was proposed."""

    name: str
    observations: int
    truth: str | None
    proposed: str | None


def score(source: Path, truth: Truth) -> list[ScoredCode]:
    """Return the truth and the proposal for every Observation code that the standard terminology lacks."""
    standard = Terminology([])
    draft = draft_overlay(sample_files(source, standard).records, standard)
    proposed = {
        proposal.usage: proposal.concept
        for proposal in draft.proposals
        if proposal.verdict == "proposed" and proposal.concept in SCORED
    }
    return [
        ScoredCode(usage.label, usage.count, truth.get((usage.system, usage.code)), proposed.get(usage))
        for usage in draft.inventory.usages("observation")
        if (usage.system, usage.code) not in standard.codes
    ]


def score_mimic(folder: Path) -> list[ScoredCode]:
    """Score the proposals for MIMIC against the shipped overlay."""
    known = Terminology(["mimic"]).codes
    return score(
        folder, {code: meaning.concept.name for code, meaning in known.items() if meaning.concept.name in SCORED}
    )


def score_style(file: Path, patients: int = 60) -> list[ScoredCode]:
    """Score the proposals for simulated patients who are recoded in one style."""
    style = Style(file)
    with TemporaryDirectory() as folder:
        return score(write(style.recode(simulated(patients, seed=7)), Path(folder) / "site.ndjson"), style.truth)


def share(codes: list[ScoredCode], *, right: bool) -> tuple[Estimate, Estimate]:
    """Return the share whose proposal is right, or wrong: of observations, and of codes."""
    counts = np.array([code.observations for code in codes], dtype=float)
    met = np.array([(code.proposed == code.truth) == right for code in codes])
    by_observation = Bootstrap(np.arange(len(codes)), replicates=2000).ratio(counts * met, counts)
    return by_observation, wilson(int(met.sum()), len(codes))


def print_figures(scored: list[ScoredCode]) -> None:
    """Print the shares, and each code whose proposal is not the truth."""
    for title, concepts in (("SOFA's inputs", SOFA), ("every measurement", SCORED)):
        for figure, codes, right in (
            ("found", [code for code in scored if code.truth in concepts], True),
            ("wrong proposals", [code for code in scored if code.proposed in concepts], False),
        ):
            weighted, by_code = share(codes, right=right)
            total = sum(code.observations for code in codes)
            print(f"  {title}, {figure}: {weighted:.1%} of {total:,} observations; {by_code:.0%} of {len(codes)} codes")
    for code in scored:
        if code.truth != code.proposed:
            truth, proposed = code.truth or "nothing", code.proposed or "nothing"
            print(f"    {code.name} ({code.observations:,}): is {truth}, proposed {proposed}")


if __name__ == "__main__":
    for site in map(Path, sys.argv[1:] or sys.exit(__doc__)):
        print(f"{site.name}: {'real patients, overlay off' if site.is_dir() else 'simulated'}")
        print_figures(score_mimic(site) if site.is_dir() else score_style(site))
