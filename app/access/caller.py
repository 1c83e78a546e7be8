"""Whoever is behind a request."""

from typing import Literal

from msgspec import Struct

from app.settings import ROLES, Role

# A CDS client may call the hooks and nothing else. No key or sign-in can be given that role.
AnyRole = Role | Literal["cds-client"]


class Caller(Struct, frozen=True):
    name: str  # as the audit trail knows them
    roles: frozenset[AnyRole]
    patient: tuple[str, str] | None = None  # (source, id): the one chart that an EHR launched us from
    sources: frozenset[str] | None = None  # the FHIR servers that a CDS client speaks for

    def may(self, *any_of: AnyRole) -> bool:
        return not self.roles.isdisjoint(any_of)

    def may_see(self, source: str | None, patient_id: str | None) -> bool:
        return (
            self.may("clinician", "cds-client")
            and self.patient in (None, (source, patient_id))
            and (self.sources is None or source in self.sources or source == self.own_source)
        )

    @property
    def own_source(self) -> str:
        """Where the patients of hooks that name no server are kept, so that two callers' ids never mix."""
        return "hook" if self is LOOPBACK else f"hook:{self.name}"


LOOPBACK = Caller("a caller on loopback", frozenset(ROLES))
