"""Which parts of a chart a prefetch covers. It is read by content, since at some sites analysts type the keys."""

from dataclasses import dataclass, field
from urllib.parse import parse_qs

from app.sources.fhir import resources as fhir
from app.sources.fhir.fetch import PARTS
from app.sources.fhir.record import Records

_NARROWING = {"category", "code", "date", "encounter", "context", "status", "effective-time"}


@dataclass
class Prefetched:
    records: Records = field(default_factory=Records)
    covered: set[str] = field(default_factory=set)
    narrowed: set[str] = field(default_factory=set)  # covered by a search that asked for less than we would
    failed: set[str] = field(default_factory=set)
    unfinished: list[tuple[str | None, fhir.Bundle]] = field(default_factory=list)
    unnamed_empties: int = 0  # "there is none", of we cannot tell what
    unnamed_failures: int = 0

    def add(self, value: fhir.AnyResource | None, kind: str | None, *, more_pages: bool = False) -> None:
        """`kind` is what the key asked for, if the key is ours. None is a null value."""
        kinds = {kind} if kind else set()
        if isinstance(value, fhir.Bundle):
            self.records.add_page(value)
            kinds |= _kinds_in(value)
            if parse_qs(_self_link(value)[1]).keys() & _NARROWING:
                self.narrowed |= kinds
            if more_pages:
                self.unfinished.append((min(kinds, default=None), value))
        elif value is not None:
            self.records.add(value)
            kinds |= {type(value).__name__} & PARTS.keys()
            self.narrowed |= kinds - {"Patient"}
        self.covered |= kinds
        self.unnamed_empties += not kinds and (value is None or (isinstance(value, fhir.Bundle) and not value.entry))

    def add_failure(self, kind: str | None) -> None:
        if kind:
            self.failed.add(kind)
        else:
            self.unnamed_failures += 1

    def to_fetch(self, wanted: list[str]) -> list[str]:
        """With a server at hand, anything in doubt is asked for."""
        if self.unnamed_failures:
            return wanted
        return [kind for kind in wanted if kind not in self.covered - self.narrowed - self.failed]

    def lacking(self, wanted: list[str]) -> list[str]:
        """With no server. Empty answers are taken to be about what is lacking, if there are enough of them."""
        absent = [kind for kind in wanted if kind not in self.covered | self.failed]
        explained = self.unnamed_empties >= len(absent)
        return [kind for kind in wanted if kind in self.failed or (kind in absent and not explained)]


def _self_link(bundle: fhir.Bundle) -> tuple[str, str]:
    """The type that was searched, and the query."""
    path, _, query = (bundle.link_to("self") or "").partition("?")
    return path.removesuffix("/_search").rpartition("/")[2], query


def _kinds_in(bundle: fhir.Bundle) -> set[str]:
    matches = (it.resource for it in bundle.entry if not it.search or it.search.mode in (None, "match"))
    kinds = {kind.__name__ for kind in set(map(type, matches))} & PARTS.keys()
    if "Observation" in kinds and len(kinds) > 1:
        # No search of one type but a whole record, as from $everything: what it does not hold does not exist.
        return kinds | (PARTS.keys() - {"Patient"})
    return kinds | ({_self_link(bundle)[0]} & PARTS.keys())
