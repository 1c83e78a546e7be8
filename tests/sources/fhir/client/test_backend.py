"""Which scopes are asked for. tests/access/test_calling_out.py has the token exchange."""

from app.sources.fhir.client.backend import scopes_to_try
from app.sources.fhir.profiles import profile_named

TYPES = ["Patient", "DiagnosticReport", "MedicationStatement", "Medication"]


def types_in(scopes):
    return [scope.replace("system/", "").replace(".read", "").split() for scope in scopes]


def test_an_app_that_lacks_only_the_newest_scope_keeps_the_others():
    assert types_in(scopes_to_try(TYPES, profile_named("hapi"), writes_risks=False)) == [
        TYPES,
        ["Patient", "DiagnosticReport", "Medication"],
        ["Patient", "Medication"],
    ]


def test_a_vendor_is_not_asked_for_a_scope_that_it_does_not_have():
    assert types_in(scopes_to_try(TYPES, profile_named("oracle"), writes_risks=True)) == [
        ["Patient", "DiagnosticReport", "RiskAssessment.write"],
        ["Patient", "RiskAssessment.write"],
    ]
