"""Times the pages that grow, on a small and a very large input, beside the least work that each needs.

    python benchmarks/pages.py

Requests go through the whole application in this process, on SQLite, with every shipped model. Patients are synthetic.
"""

import json
import os
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import insert, select

from app.assessment.assess import assess
from app.predictors.storage import SHIPPED
from app.store import tables
from app.terminology.catalog import MEASUREMENTS
from tests.support.service import Service
from tests.support.story import WELL, Story, coded, period, quantity
from tests.support.unit import watching


def least(work: Callable[[], object]) -> float:
    """Return the least processor time of several runs, so that a busy machine matters little."""
    times = []
    for _ in range(7):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def page(service: Service, path: str) -> tuple[float, int]:
    """Return the seconds that a page takes, and its size in bytes."""
    size = len(service.request("GET", path).raise_for_status().content)
    return least(lambda: service.request("GET", path)), size


def board(beds: int, home: Path) -> tuple[float, int, float]:
    """Time the board. Four patients are polled for 12 hours, and their rows and alerts are copied to fill the unit."""
    four = [Story(id="a").well(), Story(id="b").well(), Story(id="c").septic(), Story(id="d").in_shock()]
    service = watching({f"Bed {it.id}": it for it in four}, home=home)
    for hour in range(-12, 1):
        service.poll(hour)
    with service.site.database.transaction() as connection:
        rows = connection.execute(select(tables.patients)).mappings().all()
        active = connection.execute(select(tables.alerts).where(tables.alerts.c.slot.is_not(None))).mappings().all()
        for key in range(len(rows) + 1, beds + 1):
            row = rows[key % len(rows)]
            connection.execute(insert(tables.patients), {**row, "key": key, "id": f"p{key}", "place": f"Bed {key}"})
            for alert in (it for it in active if it["patient"] == row["key"]):
                copy = {**alert, "id": f"alert-{key}", "patient": key, "slot": f"patient:{key}"}
                connection.execute(insert(tables.alerts), copy)

    def rows_alone() -> None:
        with service.site.database.reading() as connection:
            connection.execute(select(tables.patients)).all()

    return *page(service, "/"), least(rows_alone)


def patient(days: int, home: Path) -> tuple[float, int, float]:
    """Time the page of a patient in shock, with hourly charting and four vital signs every minute."""
    story = Story(admitted=-24 * days).in_shock().infection(-24 * days + 2, until=-5)
    for hour in range(story.admitted, 0):
        for concept in ("heart_rate", "map", "respiratory_rate", "spo2"):
            data = " ".join(str(WELL[concept] - (hour * minute) % 7) for minute in range(60))
            origin = quantity(0, MEASUREMENTS[concept].unit)
            sampled = {"origin": origin, "period": 60_000, "dimensions": 1, "data": data}
            when = {"code": coded(MEASUREMENTS[concept].loinc[0]), "effectivePeriod": period(hour, hour + 1)}
            story.add("Observation", status="final", valueSampledData=sampled, **when)
    service = watching({"Bed 1": story}, home=home, fhir_timeout=600).poll(0)
    read = partial(service.scheduler.provider.for_page, service.site.source, "p", None)
    floor = least(lambda: assess(service.run(read()), service.now, service.site.config))
    return *page(service, "/patients/p?hours=all"), floor


def model(versions: int, home: Path) -> tuple[float, int, float]:
    """Time the page of a model that has this many versions."""
    service, folder = Service(home=home), shutil.copytree(SHIPPED / "insight", home / "model")
    card = json.loads((folder / "model.json").read_bytes())
    for number in range(versions):
        (folder / "model.json").write_text(json.dumps(card | {"version": f"v{number}"}))
        service.site.registry.add(folder, "the benchmark")
    return *page(service, "/models/insight"), page(service, "/v1/models/insight/versions")[0]


def main() -> None:
    cases = (
        (board, "Unit board, {:,} beds", (12, 2000), "reading the patients' rows"),
        (patient, "Patient, whole stay of {} d", (1, 30), "reading and assessing the chart"),
        (model, "A model, {} versions", (2, 100), "listing them over REST"),
    )
    print("| Page | Least work | Multiple of it | ms | kB |\n|---|---|---|---|---|")
    for measure, label, sizes, floor_name in cases:
        for size in sizes:
            with TemporaryDirectory() as home:
                os.environ["SEPSIS_CDS_HOME"] = home
                took, length, floor = measure(size, Path(home))
                Service.close_all()
            figures = f"{took / floor:.1f} | {took * 1000:,.0f} | {length / 1e3:.0f}"
            print(f"| {label.format(size)} | {floor_name} | {figures} |")


if __name__ == "__main__":
    main()
