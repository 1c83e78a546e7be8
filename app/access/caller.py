"""The authenticated caller of a request, and what they may see."""

from typing import Literal

from msgspec import Struct

from app.settings import ROLES, Role

# A CDS client may call the hooks and nothing else. No key or sign-in can be given that role.
AnyRole = Role | Literal["cds-client"]
LONGEST_NAME = 256  # characters


class Caller(Struct, frozen=True):
    """A person or a program that has proved who it is."""

    name: str  # as the audit trail records it
    roles: frozenset[AnyRole]
    patient: tuple[str, str] | None = None  # (source, id): the one chart that an EHR launched us from
    sources: frozenset[str] | None = None  # the FHIR servers whose patients a CDS client may send
    display_name: str | None = None
    tab: str | None = None  # which of a browser's launches this is; its pages carry it in their addresses

    @property
    def known_as(self) -> str:
        """Return the name that colleagues would recognise, if there is one."""
        return self.display_name or self.name

    def has_role(self, *any_of: AnyRole) -> bool:
        """Return True if the caller has one of these roles."""
        return not self.roles.isdisjoint(any_of)

    def may_see(self, source: str | None, patient_id: str | None) -> bool:
        """Return True if the caller may see this patient."""
        return (
            self.has_role("clinician", "cds-client")
            and self.patient in (None, (source, patient_id))
            and (self.sources is None or source in self.sources or source == self.own_source)
        )

    @property
    def own_source(self) -> str:
        """Return the source for patients of hooks that name no server, so that two callers' ids never mix."""
        return "hook" if self is LOOPBACK else f"hook:{self.name}"


LOOPBACK = Caller("a caller on loopback", frozenset(ROLES), display_name="someone at this computer")


def printable(text: object) -> str:
    """Return a name from another system as one line of limited length."""
    return "".join(filter(str.isprintable, str(text)))[:LONGEST_NAME]
