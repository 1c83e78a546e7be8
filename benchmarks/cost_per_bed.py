"""Measures what one bed costs: requests to an EHR that takes no batch, and room in the database.

    python benchmarks/cost_per_bed.py

The patients are simulated, and are polled in this process from a stand-in for the EHR, on a clock of our own.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from app.simulator import simulate_patient
from benchmarks.timing.product import ignore_this_machines_settings
from tests.support.service import Service
from tests.support.standin import StandIn
from tests.support.story import NOW

BEDS, DAYS, MINUTES = 10, 3, 60


@contextmanager
def unit(admitted_days_ago: int, staying_days: int, **settings: object) -> Iterator[tuple[Service, list[object]]]:
    """Yield a service with its beds full, and the list of its requests."""
    candidates = (simulate_patient(7, number, admitted=NOW - timedelta(days=admitted_days_ago)) for number in count())
    patients = list(
        islice((patient for patient in candidates if patient.discharged > NOW + timedelta(days=staying_days)), BEDS)
    )
    ehr, requests = StandIn(), []

    def answer(request: httpx.Request) -> httpx.Response:
        requests.append(request.url)
        return httpx.Response(200, content=ehr.answer(request.url.path, request.url.query.decode(), request.content))

    with TemporaryDirectory() as home:
        service = Service(answer, home=Path(home), **settings)
        ehr.clock = lambda: service.now
        for patient in patients:
            ehr.add(patient.resources())
        service.request("PUT", "/v1/census", json={"patients": [patient.id for patient in patients]})
        yield service, requests


def count_requests() -> None:
    """Print the requests for each bed and minute, over an hour of polling."""
    with unit(2, 1, fhir_profile="epic") as (service, requests):
        service.poll(0)
        requests.clear()
        for _ in range(MINUTES):
            service.poll()
    print(f"Requests a bed-minute under the Epic profile: {len(requests) / BEDS / MINUTES:.2f}")


def measure_storage() -> None:
    """Print how much the database grows for each bed and day."""
    with unit(0, DAYS) as (service, _):
        empty = bytes_by_table(service)
        for hour in range(DAYS * 24):
            service.poll(hour + 0.5)
            service.scheduler.update_monitoring()
        grown = {
            table: (size - empty.get(table, 0)) / BEDS / DAYS / 1000 for table, size in bytes_by_table(service).items()
        }
    largest = ", ".join(
        f"{table} {grown[table]:.0f}" for table in sorted(grown, key=grown.__getitem__, reverse=True)[:5]
    )
    print(f"Storage in SQLite, kB a bed-day: {sum(grown.values()):.0f} ({largest})")


def bytes_by_table(service: Service) -> dict[str, int]:
    """Return each table's size with its indexes, and the file's free pages as one more table."""
    with closing(sqlite3.connect(str(service.site.database.url.database))) as connection:
        used = "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY tbl_name"
        free = "SELECT 'free', freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        return dict(connection.execute(f"{used} UNION ALL {free}"))


if __name__ == "__main__":
    ignore_this_machines_settings()
    count_requests()
    measure_storage()
