"""Seeded damage to one thing in a chart, as real feeds damage it, and the verdict on what the service then says.

Each kind leaves a sign that something is wrong. A swap to another valid code, or a plausible value in another valid
unit, leaves none, and no reader could notice it.
"""

import copy
import gzip
import json
import re
from collections import defaultdict
from typing import NamedTuple

from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from app.cards.card import card_for
from app.errors import InputError
from app.sources.files import FileSource
from tests.support.story import TERMINOLOGY, chart_of

RANK = {"cannot-assess": -1, "no-sepsis": 0, "suspected-infection": 1, "sepsis": 2, "septic-shock": 3}
CODED_FIELDS = ("code", "medicationCodeableConcept", "type")
TIME = re.compile(r"(\d{4})-(\d\d)-(\d\d)T(\d\d:\d\d:\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d)")


def nodes(node):
    """Yield every (container, key) in a resource."""
    for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
        yield node, key
        if isinstance(value, dict | list):
            yield from nodes(value)


def coded_fields(resource):
    """Return the CodeableConcepts that say what a resource and its components are."""
    parts = [resource, *resource.get("component", ())]
    return [part[key] for part in parts for key in CODED_FIELDS if isinstance(part.get(key), dict)]


def damage_code(resource, rng):
    how, keep_names = rng.choice(["local", "suffix", "truncated", "removed", "wrong type"]), rng.random() < 0.5
    for concept in coded_fields(resource):
        for coding in concept.get("coding", ()):
            code = str(coding.pop("code", ""))
            if how != "removed":
                coding["code"] = {"local": "Z81", "suffix": f"{code}x", "truncated": f"{code[:2]}-"}.get(how, [code])
            if not keep_names:
                coding.pop("display", None)
        if not keep_names:
            concept.pop("text", None)


def damage_system(resource, rng):
    how = rng.choice(["", "urn:oid:1.2.3.4", "{}/", "{} ", "x{}"])
    for coding in (coding for concept in coded_fields(resource) for coding in concept.get("coding", ())):
        system = coding.pop("system", "")
        if how:
            coding["system"] = how.format(system)


def damage_unit(resource, rng):
    unit = rng.choice([None, "furlongs", "?", "kg/m2", "arb'U", "mmol/", 7])
    for node, key in nodes(resource):
        if isinstance(node[key], dict) and "value" in node[key] and {"unit", "code"} & node[key].keys():
            node[key] |= {"unit": unit, "code": unit}


def damage_zone(resource, rng):
    form = rng.choice([r"\1-\2-\3T\4", r"\1-\2-\3 \4", r"\1-\2-\3", r"\2/\3/\1 \4", r"\1\2\3", "yesterday", "", None])
    for node, key in nodes(resource):
        if isinstance(node[key], str) and TIME.fullmatch(node[key]) and key != "lastUpdated":
            node[key] = 20270102 if form is None else TIME.sub(form, node[key])


def damage_reference(resource, rng):
    present = [key for key in ("subject", "medicationReference", "specimen", "request", "encounter") if key in resource]
    if present:
        key = rng.choice(present)
        old = resource[key].get("reference", "")
        broken = [{}, {"reference": f"{old}x"}, {"reference": "urn:uuid:0"}, {"identifier": {"value": "1"}}, old, None]
        resource[key] = rng.choice(broken)


def damage_shape(resource, rng):
    how = rng.randrange(10)
    for part in (resource, *resource.get("component", ())):
        if quantity := part.pop("valueQuantity", None):
            value, unit = quantity.get("value"), quantity.get("unit", "")
            part |= [
                {"valueString": f"{value} {unit}"},
                {"valueString": f"{float(value or 0)} {unit}".replace(".", ",")},
                {"valueString": "see comment"},
                {"valueQuantity": quantity | {"value": str(value)}},
                {"valueQuantity": quantity | {"comparator": "~"}},
                {"valueQuantity": [quantity]},
                {"valueRange": {"low": quantity, "high": quantity}},
                {"valueRatio": {"numerator": quantity}},
                {"valueDecimal": value},
                {},
            ][how]
    if resource["resourceType"] != "Observation":
        key = rng.choice(sorted(resource.keys() - {"id"}))
        resource[key] = [resource[key]] if how < 5 else 7


DAMAGES = {
    "code": damage_code,
    "system": damage_system,
    "unit": damage_unit,
    "zone": damage_zone,
    "reference": damage_reference,
    "value shape": damage_shape,
}
KINDS = [*DAMAGES, "file"]


def grouped_by_code(resources):
    """Return the resources' indices, in one list for each thing that they are about, such as a test or a drug."""
    grouped = defaultdict(list)
    for index, resource in enumerate(resources):
        if resource["resourceType"] not in ("Patient", "Location", "Organization"):
            about = [coded_fields(resource)[:1], resource.get("medicationReference")]
            grouped[resource["resourceType"], json.dumps(about, sort_keys=True)].append(index)
    return list(grouped.values())


def damaged_folder(resources, indices, folder, rng):
    """Write NDJSON with the chosen resources in a file that has been spoilt."""
    chosen = set(indices)
    lines = [json.dumps(resource).encode() + b"\n" for resource in resources]
    for old in folder.iterdir():
        old.unlink()
    (folder / "rest.ndjson").write_bytes(b"".join(line for index, line in enumerate(lines) if index not in chosen))
    text = b"".join(lines[index] for index in indices)
    packed = gzip.compress(text)
    name, content = rng.choice(
        [
            ("part.ndjson", text[: -rng.randint(2, 40)]),
            ("part.ndjson", text.replace(b'"', b"'")),
            ("part.ndjson", text.decode().encode("utf-16")),
            ("part.ndjson", packed),
            ("part.ndjson.gz", packed[: len(packed) // 2]),
            ("part.ndjson.gz", text),
            ("part.json", text),
            ("part.ndjson.part", text),
            ("part.ndjson.zip", b"PK\x03\x04" + packed),
        ]
    )
    (folder / name).write_bytes(content)


class Trial(NamedTuple):
    """What one piece of damage did to the assessment."""

    kind: str
    verdict: str  # "unchanged", "named", "refused" with a message, or else what is wrong
    example: str
    assessment: object = None


def trial(resources, patient, at, state, indices, kind, folder, rng):
    """Damage the resources at these indices in one way, and judge the assessment against the undamaged state."""
    if kind == "file":
        damaged_folder(resources, indices, folder, rng)
        example = f"{sorted(file.name for file in folder.iterdir())}"
        try:
            chart = FileSource(folder, TERMINOLOGY).chart(patient)
        except InputError as error:
            return Trial(kind, "refused" if "part" in str(error) else "refused, with no file named", example)
    else:
        resources, seed = list(resources), rng.random()
        for index in indices:
            resources[index] = copy.deepcopy(resources[index])
            DAMAGES[kind](resources[index], type(rng)(seed))
        example, chart = json.dumps(resources[indices[0]]), chart_of(resources, patient)
    assessment = assess(chart, at, AssessmentConfig())
    if RANK[assessment.state] >= RANK[state]:
        return Trial(kind, "unchanged", example, assessment)
    card = card_for(assessment)
    shown = f"{card.summary} {card.detail}".replace("\\", "").lower() if card else ""
    named = any(doubt.matters and doubt.text.lower() in shown for doubt in assessment.doubts)
    return Trial(kind, "named" if named else f"quietly {assessment.state}", example, assessment)
