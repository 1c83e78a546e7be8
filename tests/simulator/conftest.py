from datetime import UTC, datetime

import pytest

from app.simulator import SCENARIOS, simulate_patient


@pytest.fixture(scope="module")
def admitted():
    return datetime(2026, 3, 1, 8, 20, tzinfo=UTC)


@pytest.fixture(scope="module")
def adults(admitted):
    return {
        scenario: [simulate_patient(1, index, admitted=admitted, scenario=scenario) for index in range(50)]
        for scenario in SCENARIOS
    }
