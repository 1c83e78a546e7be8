"""What must never be in a log or a metric. Every test's are searched for it."""

import re

# Story's patients all have this name.
NAME = "Testpatient"
_MARKS = {
    "a name": NAME,
    "a token": r"eyJ[\w-]{10}|scds_[\w-]{20}|secret-token|Bearer [\w-]{4}",
    "a patient's id": r"secret-\d|Patient/|patient(_id|Id)?[\"']?[=:]",
    "a value": r"valueQuantity|effectiveDateTime|\d ?(mmol|mg/|mm\[?Hg|/min|10⁹)|SOFA \d",
}


def assert_private(text):
    for what, mark in _MARKS.items():
        found = re.search(f".{{0,100}}({mark}).{{0,100}}", text) if re.search(mark, text) else None
        assert not found, f"{what} got out: {found[0]}"
