"""CLIF's medication rows, restated as FHIR orders and administrations."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from app.chart.doubts import ANTIBIOTIC
from app.chart.periods import stops_of_replaced_orders
from app.chart.time import DAY, HOUR
from app.sources.clif import schema
from app.sources.clif.categories import CATEGORIES, category_key, fhir_number, fhir_time, has_word, site_coding
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import codings, names
from app.terminology.lookup import Terminology

# A flowsheet repeats a running rate and may never chart the stop. A medication record charts each change and the stop.
FLOWSHEET_RATE_HOLDS = 4 * HOUR
RECORDED_RATE_HOLDS = 7 * DAY
_GIVEN_NAMES = tuple(CATEGORIES["actions"]["given_names"])


def may_matter(table: str, code: fhir.CodeableConcept | None, unit: str, terminology: Terminology) -> bool:
    """Return False for a drug that the reader would pass over, as most are. An order counts only for antimicrobials."""
    match = terminology.identify_drug(codings(code), names(code))
    if table == "medication_orders":
        return match.drug.is_antimicrobial if match.drug else ANTIBIOTIC in match.might_be
    return bool(match.drug or match.might_be or (not match.irrelevant and "min" in unit.lower()))


def orders(rows: list[schema.MedicationOrder]) -> Iterator[fhir.MedicationRequest]:
    """Yield the rows of medication_orders."""
    for row in rows:
        status = category_key(row.med_order_status_category or row.med_order_status_name)
        is_one_dose = has_word("single_dose", row.med_frequency)
        period = fhir.Period(start=fhir_time(row.order_start_dttm), end=fhir_time(row.order_end_dttm))
        instruction = fhir.DosageInstruction(
            text=row.med_frequency or None,
            route=_route("", row.med_route_name),
            timing=fhir.Timing(repeat=fhir.Repeat(bounds_period=period)),
        )
        yield fhir.MedicationRequest(
            status=CATEGORIES["order_statuses"].get(status, "completed" if is_one_dose else "active"),
            intent="order",
            medication_codeable_concept=drug_code(row.med_category, row.med_name, row.med_group),
            authored_on=fhir_time(row.ordered_dttm),
            dosage_instruction=(instruction,),
        )


def doses(rows: list[schema.Administration]) -> Iterator[fhir.MedicationAdministration]:
    """Yield the rows of medication_admin_intermittent, but for doses that were not given."""
    for row in rows:
        if not _action_is("not_given", row) and row.med_dose != 0:
            dosage = fhir.Dosage(route=_route(row.med_route_category, row.med_route_name), dose=_amount(row))
            yield _administration(row, "completed", dosage)


def infusions(rows: list[schema.Administration]) -> Iterator[fhir.MedicationAdministration]:
    """Yield the rows of medication_admin_continuous. Each gives a rate, which holds until the same drug's next row."""
    has_actions = any(row.mar_action_category or row.mar_action_name for row in rows)
    longest = RECORDED_RATE_HOLDS if has_actions else FLOWSHEET_RATE_HOLDS
    for row, next_time in _with_next_time(_without_replaced_stops(rows)):
        route, amount = _route(row.med_route_category, row.med_route_name), _amount(row)
        is_rate = "/" in row.med_dose_unit or not row.med_dose_unit
        dosage = fhir.Dosage(route=route, rate_quantity=amount) if is_rate else fhir.Dosage(route=route, dose=amount)
        if _is_a_stop(row):
            yield _administration(row, "stopped", fhir.Dosage(route=route))
        elif _action_is("not_given", row):
            continue
        elif not is_rate:
            yield _administration(row, "completed", dosage)
        elif next_time - row.admin_dttm <= longest:
            yield _administration(row, "completed", dosage, next_time)
        else:
            yield _administration(row, "in-progress" if has_actions else "completed", dosage)


@lru_cache(maxsize=16384)
def drug_code(category: str, name: str, group: str) -> fhir.CodeableConcept | None:
    """Return the name as typed, with the category as a second name for it."""
    key = category_key(category)
    usual_name = CATEGORIES["drugs"].get(key, key.replace("_", " "))
    if name and key == "sodium_chloride":  # only the name tells isotonic saline from the others
        usual_name = ""
    coded = [site_coding("medications", name or key, name or usual_name)] if name or key else []
    other_names = [usual_name, CATEGORIES["drug_groups"].get(category_key(group))]
    coded += [fhir.Coding(display=other) for other in other_names if other]
    return fhir.CodeableConcept(coding=tuple(coded)) if coded else None


def _is_a_stop(row: schema.Administration) -> bool:
    return row.med_dose == 0 or _action_is("stopped", row)


def _without_replaced_stops(rows: list[schema.Administration]) -> list[schema.Administration]:
    """Leave out the stop of an order that another has taken over from. With no order ids, the names tell them apart."""
    by_drug = defaultdict(list)
    for row in rows:
        if math.isfinite(row.admin_dttm) and (_is_a_stop(row) or not _action_is("not_given", row)):
            by_drug[row.med_category].append((row.admin_dttm, _is_a_stop(row), _order_of(row)))
    stops = {(drug, *stop) for drug, charted in by_drug.items() if drug for stop in stops_of_replaced_orders(charted)}
    return [
        row for row in rows if (row.med_category, row.admin_dttm, _order_of(row)) not in stops or not _is_a_stop(row)
    ]


def _order_of(row: schema.Administration) -> str:
    return str(row.med_order_id or row.med_name)


def _with_next_time(rows: list[schema.Administration]) -> Iterator[tuple[schema.Administration, float]]:
    """Yield each row with the time of the next for the same drug, or NaN. Two bags of fluid may run side by side."""
    latest: dict[str, tuple[float, float]] = {}  # a drug's earliest time so far, and the one after that
    yield from ((row, math.nan) for row in rows if not math.isfinite(row.admin_dttm))
    dated = (row for row in rows if math.isfinite(row.admin_dttm))
    for row in sorted(dated, key=lambda row: -row.admin_dttm):
        drug = row.med_category or row.med_name
        time, after = latest.get(drug, (math.nan, math.nan))
        next_time = after if time == row.admin_dttm else time
        latest[drug] = row.admin_dttm, next_time
        yield row, next_time


def _action_is(kind: str, row: schema.Administration) -> bool:
    """Return True if a row's action has one of a kind of words in categories.toml, such as "stopped"."""
    category = category_key(row.mar_action_category)
    if category in CATEGORIES["actions"]["given"]:
        return False
    goes_on = category_key(row.mar_action_name).startswith(_GIVEN_NAMES)  # "Given, not scanned"; "Hand off"
    return has_word(kind, category) or (not goes_on and has_word(kind, row.mar_action_name))


def _administration(
    row: schema.Administration, status: str, dosage: fhir.Dosage, end: float | None = None
) -> fhir.MedicationAdministration:
    start = fhir_time(row.admin_dttm)
    return fhir.MedicationAdministration(
        status=status,
        medication_codeable_concept=drug_code(row.med_category, row.med_name, row.med_group),
        effective_date_time=start if end is None else None,
        effective_period=None if end is None else fhir.Period(start=start, end=fhir_time(end)),
        request=fhir.Reference(reference=_order_of(row)),
        dosage=dosage,
    )


def _amount(row: schema.Administration) -> fhir.Quantity:
    return fhir.Quantity(value=fhir_number(row.med_dose), unit=row.med_dose_unit or None)


@lru_cache(maxsize=1024)
def _route(category: str, name: str) -> fhir.CodeableConcept | None:
    called = category.replace("_", " ") or name
    return fhir.CodeableConcept(text=called, coding=(fhir.Coding(display=name),) if name else ()) if called else None
