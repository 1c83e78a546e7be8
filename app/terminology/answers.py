"""Converts a coded or worded answer ("Obeys commands", "Non-rebreather mask") to a measurement's value."""

from collections.abc import Sequence
from functools import lru_cache

from app.terminology.catalog import MEASUREMENTS
from app.terminology.concepts import Measurement, SystemCode
from app.terminology.text import WORD_LISTS, has_any, words

ANY_OTHER_TEXT = "*"
_SHORTEST_PHRASE = 3  # letters; a shorter answer, such as "P" or "RA", counts only as the whole text


@lru_cache(maxsize=4096)
def read_answers(
    concept: Measurement, codings: Sequence[SystemCode], texts: Sequence[str]
) -> tuple[tuple[Measurement, float], ...]:
    """Return what an answer says of its concept, and of that concept's companion. Empty if it is not understood."""
    own = _value(concept, codings, texts)
    if own is None and texts:
        own = concept.answers.get(ANY_OTHER_TEXT)
    found = [] if own is None else [(concept, own)]
    if concept.companion:
        companion = MEASUREMENTS[concept.companion]
        other = _value(companion, codings, texts)
        if other is None and own is not None:
            other = companion.answers.get(ANY_OTHER_TEXT)
        if other is not None:
            found.append((companion, other))
    return tuple(found)


def _value(concept: Measurement, codings: Sequence[SystemCode], texts: Sequence[str]) -> float | None:
    coded = (concept.answer_codes.get(code or "") for _, code in codings)
    worded = (value_of_text(concept, text) for text in texts)
    return next((value for value in (*coded, *worded) if value is not None), None)


def value_of_text(concept: Measurement, text: str) -> float | None:
    """Return the value that a text gives. Of several ("alert, confused") the worst counts; a denied one does not."""
    answers, rest = _longest_first(concept), words(text)
    if rest in answers:
        return answers[rest]
    values = []
    for phrase, value in answers.items():
        if phrase in rest and len(phrase.replace(" ", "")) >= _SHORTEST_PHRASE:
            values.append(value)
            rest = rest.replace(phrase, " | ")
    if not values or has_any(rest, WORD_LISTS["negation"]):
        return None
    return min(values) if concept.lower_is_worse else max(values)


@lru_cache
def _longest_first(concept: Measurement) -> dict[str, float]:
    """Return a concept's answers with the longest first, so that "non reactive" is found before "reactive"."""
    listed = sorted(concept.answers.keys() - {ANY_OTHER_TEXT}, key=lambda text: (-len(text), text))
    return {words(text): concept.answers[text] for text in listed}
