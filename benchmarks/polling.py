"""What polling costs: a large census against a quick stand-in for the EHR, or a smaller one against HAPI.

    python benchmarks/polling.py [--beds 2000] [--cycles 100] [--hapi URL]

The patients are simulated, two to three days into their stay. Cycles run back to back, on a clock that moves a minute
each. The stand-in runs in another process, and its work is not counted in ours.
"""

import argparse
import asyncio
import gc
import multiprocessing
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from app.polling import census
from app.polling.scheduler import Scheduler
from app.polling.status import census_status
from app.polling.units import Placement
from app.settings import Settings
from app.simulator import SimulatedPatient, simulate_patient
from app.simulator.upload import upload
from app.site import Site
from app.sources.fhir.client.requests import connection_pool
from benchmarks.timing.product import ignore_this_machines_settings
from tests.support.fleet import eventually
from tests.support.postgresql import free_port
from tests.support.standin import StandIn

START = datetime(2027, 1, 1, tzinfo=UTC)
DISTINCT = 100  # the stand-in's beds are copies of this many patients


def in_mid_stay(n: int) -> list[SimulatedPatient]:
    each = (simulate_patient(5, it, admitted=START - timedelta(minutes=2880 + it * 37 % 1440)) for it in count())
    return list(islice((it for it in each if it.discharged > START + timedelta(hours=3)), n))


def serve_stand_in(beds: int, port: int) -> None:
    server = StandIn()
    for number, patient in enumerate(in_mid_stay(min(beds, DISTINCT))):
        server.add(patient.resources(), [f"bed-{it}" for it in range(number, beds, DISTINCT)])
    server.server(port).run()


@contextmanager
def stand_in(beds: int) -> Iterator[str]:
    port = free_port()
    process = multiprocessing.Process(target=serve_stand_in, args=(beds, port))
    process.start()
    try:
        eventually(lambda: httpx.post(f"http://127.0.0.1:{port}/clock", content="0"))
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


async def run(url: str, ids: list[str], cycles: int, clock_url: str | None) -> None:
    now = START.timestamp()
    with TemporaryDirectory() as home:
        site = Site(Settings(home=Path(home), fhir_url=url, fhir_requests_per_second=1e6, fhir_timeout=60))
        ledger, figures = site.ledger(), []
        print(f"{len(ids)} beds, {len(site.config.models)} risk models, SQLite")
        gc.freeze()
        async with connection_pool(60) as http:
            scheduler = Scheduler(site, ledger, http, lambda: now)
            census.apply(ledger, site.source, dict.fromkeys(ids, Placement()), now)
            for _ in range(cycles + 1):
                now += 60
                if clock_url:
                    await http.post(clock_url, content=str(now))
                wall, cpu = time.perf_counter(), time.process_time()
                await scheduler.cycle()
                scheduler.run_housekeeping()
                figures.append(
                    (time.perf_counter() - wall, (time.process_time() - cpu) / len(ids) * 1000, resident_mb())
                )
                with site.database.reading() as connection:
                    beds = census_status(connection, site.settings, now).patients
                assert all(bed.data_age_seconds == 0 for bed in beds), {bed.error for bed in beds}
                print(
                    "cycle {}: {:.1f} s, {:.1f} ms of CPU a patient, {:.0f} MB".format(len(figures) - 1, *figures[-1]),
                    flush=True,
                )
    wall_times, cpu_times, memory = np.array(figures[1:]).T
    share = wall_times / 60
    print(f"after the first, a cycle takes {np.median(share):.2f} of its minute, at worst {share.max():.2f}")
    print(f"CPU a patient: {cpu_times.mean():.1f} ms, at worst {cpu_times.max():.1f}")
    print("memory, MB, by fifth of the run:", [round(part.mean()) for part in np.array_split(memory, min(5, cycles))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beds", type=int, default=2000)
    parser.add_argument("--cycles", type=int, default=100)
    parser.add_argument("--hapi", help="The base URL of a throwaway HAPI server, which is loaded first.")
    given = parser.parse_args()
    ignore_this_machines_settings()
    if given.hapi:
        patients = in_mid_stay(given.beds)
        upload(patients, given.hapi, None, START + timedelta(minutes=given.cycles + 1))
        asyncio.run(run(given.hapi, [it.id for it in patients], given.cycles, None))
    else:
        with stand_in(given.beds) as origin:
            asyncio.run(
                run(f"{origin}/fhir", [f"bed-{it}" for it in range(given.beds)], given.cycles, f"{origin}/clock")
            )


if __name__ == "__main__":
    main()
