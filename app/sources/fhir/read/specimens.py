"""What a result was measured in: arterial blood, venous blood, or something that is not blood."""

from contextlib import suppress

from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import UnusableError, codings, instant, names, target
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome


class Specimens:
    """Finds an Observation's specimen: referred to, contained, named by its body site, or by a sibling Observation."""

    def __init__(self, findings: ChartFindings) -> None:
        self._findings, self._record = findings, findings.record
        self._gas_sites: dict[str | float, tuple[str | None, float]] = {}  # by specimen, or else by time
        self._kinds: dict[fhir.CodeableConcept, str | None] = {}

    def note_gas_site(self, observation: fhir.Observation, time: float, known: float) -> ReadOutcome:
        """Record a sibling Observation that names the vessel of a blood gas."""
        named = observation.value_codeable_concept or fhir.CodeableConcept(text=observation.value_string)
        self._gas_sites[self._record.id_of(observation.specimen) or time] = self._kind(named), known
        return ReadOutcome.USED

    def of_gas(self, observation: fhir.Observation, time: float) -> tuple[str | None, float]:
        """Return where a blood gas was drawn, and when the chart said so."""
        return self._gas_sites.get(self._record.id_of(observation.specimen) or time) or (self.of(observation), time)

    def of(self, observation: fhir.Observation) -> str | None:
        """Return the most specific kind of specimen that the chart gives for an Observation."""
        if observation.specimen is None and observation.body_site is None:
            return None
        specimen = self._specimen(observation) or fhir.Specimen()
        display = observation.specimen.display if observation.specimen else None
        material = self._kind(specimen.type) or (self._kind(fhir.CodeableConcept(text=display)) if display else None)
        if material and material != "blood":
            return material
        sites = observation.body_site, specimen.collection.body_site if specimen.collection else None
        # Blood may be drawn from a site with any name.
        kinds = (kind for kind in map(self._kind, sites) if kind and not (material and kind == "not_blood"))
        return next(kinds, material)

    def collected(self, observation: fhir.Observation) -> float | None:
        """Return when an Observation's specimen was taken, if the chart says."""
        if (specimen := self._specimen(observation)) and specimen.collection:
            with suppress(UnusableError):
                return instant(specimen.collection.collected_date_time, self._findings.zone)
        return None

    def _specimen(self, observation: fhir.Observation) -> fhir.Specimen | fhir.ContainedSpecimen | None:
        name = target(observation.specimen)
        if not name.startswith("#"):
            return self._record.follow(observation.specimen, fhir.Specimen)
        contained = fhir.parsed(observation.contained, tuple[fhir.ContainedSpecimen, ...]) or ()
        return next((specimen for specimen in contained if str(specimen.id) == name[1:]), None)

    def _kind(self, concept: fhir.CodeableConcept | None) -> str | None:
        if concept and concept not in self._kinds:
            self._kinds[concept] = self._findings.terminology.specimen(codings(concept), names(concept))
        return self._kinds[concept] if concept else None
