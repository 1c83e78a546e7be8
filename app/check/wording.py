"""Short phrases for the printed result and for the draft overlay's comments."""

import numpy as np

from app.check.code_usage import CodeUsage
from app.plural import plural


def one_line(text: str, longest: int = 70) -> str:
    """Return outside text as one short line, with no character that a terminal or a TOML parser would act on."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text).split())
    return line if len(line) <= longest else line[: longest - 3] + "..."


def duration(hours: float) -> str:
    """Return a duration in hours, or in days from 48 h on."""
    return f"{hours:.2g} h" if hours < 48 else f"{hours / 24:.0f} days"


def evidence(usage: CodeUsage) -> str:
    """Describe a code's use in a phrase: how often it was seen, its typical value and its frequency."""
    facts = [f"{usage.count:,} in {plural(len(usage.patients), 'patient')}"]
    for unit, values in list(usage.values.items())[:2]:
        facts.append(f"median {np.median(values):g} {one_line(unit, 20) or '(no unit)'}")
    if not usage.values and (shared := [text for text, _ in usage.answers.most_common(2) if usage.is_shared(text)]):
        facts.append("such as " + " or ".join(f'"{one_line(text, 24)}"' for text in shared))
    if hours := usage.every_hours:
        facts.append(f"every {duration(hours)}")
    return ", ".join(facts)
