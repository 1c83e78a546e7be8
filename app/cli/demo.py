"""`demo`: a few simulated patients through the real hook."""

import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from cds_hooks import Card

SEED = 1


class Bed(NamedTuple):
    story: str  # what the simulator knows, and the service does not
    scenario: str
    number: int
    hour: float  # of the ICU stay
    child: bool = False


BEDS = (
    Bed("in septic shock", "septic-shock", 1, 66),
    Bed("newly septic", "sepsis", 13, 54),
    Bed("infected, and nobody has noticed yet", "sepsis", 38, 67),
    Bed("bleeding", "bleeding", 32, 3),
    Bed("a child in septic shock", "septic-shock", 41, 5, child=True),
    Bed("after surgery, on prophylaxis", "post-surgery", 50, 12),
)


def demo() -> None:
    """Show the cards of a small simulated ICU. There is nothing to set up."""
    from app.cli.display import show_card

    print("Every patient here is simulated. Each chart goes to POST /cds-services/sepsis-risk, as from an EHR.")
    for number, (bed, cards) in enumerate(zip(BEDS, asyncio.run(cards_by_bed(datetime.now(UTC))), strict=True), 1):
        show_card(f"Bed {number} (simulated: {bed.story})", cards[0] if cards else None)
    print("To connect your own FHIR server, see docs/service.md.")


async def cards_by_bed(now: datetime) -> list[list["Card"]]:
    import httpx
    import msgspec

    from app.api.service import create_app
    from app.settings import Settings
    from app.site import Site
    from cds_hooks import HookResponse

    now = now.replace(minute=0, second=0, microsecond=0)  # so that every run shows the same cards
    with TemporaryDirectory() as home:  # none of this machine's settings, and nothing left behind
        site = Site(Settings.model_construct(home=Path(home)))
        api = create_app(site, no_auth=True, demo=True, clock=now.timestamp)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://localhost") as ehr:
            answers = [await ehr.post("/cds-services/sepsis-risk", json=_patient_view(bed, now)) for bed in BEDS]
        site.database.close()
    return [msgspec.json.decode(it.raise_for_status().content, type=HookResponse).cards for it in answers]


def _patient_view(bed: Bed, now: datetime) -> dict[str, Any]:
    from uuid import uuid4

    from app.simulator import simulate_patient

    admitted = now - timedelta(hours=bed.hour)
    patient = simulate_patient(SEED, bed.number, admitted=admitted, scenario=bed.scenario, child=bed.child)
    chart = {
        "resourceType": "Bundle",
        "type": "collection",
        "entry": [{"resource": it} for it in patient.resources(now)],
    }
    return {
        "hook": "patient-view",
        "hookInstance": str(uuid4()),
        "context": {"userId": "Practitioner/demo", "patientId": patient.id},
        "prefetch": {"chart": chart},
    }
