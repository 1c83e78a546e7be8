"""What an OperationOutcome inside a successful response means. A warning is judged by what it withholds."""

import re

from app.chart.doubts import Doubt, Reason
from app.sources.fhir import resources as fhir
from app.sources.fhir.profiles import WarningRules, known_outcomes

WITHHELD = "the EHR withheld or could not return some data"
RESTRICTED = "the EHR restricts this chart until someone breaks the glass"
# As Epic names an API: "Client not authorized for Observation - SmartData Elements."
_NAMED_API = re.compile(r"not authori[sz]ed (?:for|to \w+) ([^.]+)", re.IGNORECASE)


def gaps_in(resource: fhir.AnyResource | None, outcomes: WarningRules | None = None) -> set[str]:
    """Return what an OperationOutcome says is missing, as gaps. Any other resource gives none."""
    if isinstance(resource, fhir.Unreadable) and resource.kind == "OperationOutcome":
        return {WITHHELD}
    issues = resource.issue if isinstance(resource, fhir.OperationOutcome) else ()
    return {gap for issue in issues if (gap := gap_from(issue, outcomes or known_outcomes()))}


def means_missing_data(resource: fhir.AnyResource | None, outcomes: WarningRules | None = None) -> bool:
    """Return True for an OperationOutcome that says that data which we read is missing."""
    return bool(gaps_in(resource, outcomes))


def gap_from(issue: fhir.Issue, outcomes: WarningRules) -> str | None:
    """Return the gap that one issue leaves, if any. A vendor's warning that we do not know is taken to leave one."""
    codes = vendor_codes(issue)
    if (codes or {issue.code or ""}) <= outcomes.harmless:
        return None
    if codes & outcomes.restricted:
        return RESTRICTED
    apis = _NAMED_API.findall(issue.diagnostics or text_of(issue))
    if apis and all(_is_unneeded(api, outcomes) for api in apis):
        return None
    severity = (issue.severity or "").lower()
    unknown_warning = severity == "warning" and any(map(str.isdecimal, codes))
    withheld = issue.code in outcomes.withheld or codes & outcomes.withheld
    return WITHHELD if apis or withheld or unknown_warning or severity in ("error", "fatal") else None


def vendor_codes(issue: fhir.Issue) -> set[str]:
    """Return an issue's own codes, such as Epic's 59204."""
    return {str(coding.code) for coding in issue.details.coding if coding.code} if issue.details else set()


def text_of(issue: fhir.Issue) -> str:
    """Return the most specific words that an issue has."""
    details = issue.details or fhir.CodeableConcept()
    return next(filter(None, (issue.diagnostics, details.text, *(coding.display for coding in details.coding))), "")


def doubt_for(gap: str) -> Doubt:
    """Return a gap, which is a source's description of a failed read, as a doubt."""
    return Doubt(Reason.WITHHELD if gap in (WITHHELD, RESTRICTED) else Reason.READ_FAILED, detail=gap)


def _is_unneeded(api: str, outcomes: WarningRules) -> bool:
    """Return True if an API, named as "Observation - SmartData", holds nothing that we read."""
    resource_type, _, part = (piece.strip().lower() for piece in api.partition("-"))
    return any(name.lower() == resource_type or part.startswith(name.lower()) for name in outcomes.unneeded)
