"""A document as blocks, so that the Markdown card and the HTML report say the same thing. A str is a paragraph."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Facts:
    items: Mapping[str, str]


@dataclass(frozen=True)
class Table:
    rows: Sequence[Mapping[str, Any]]

    @property
    def columns(self) -> list[str]:
        return list({column: None for row in self.rows for column in row})


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]


Block = str | Facts | Table | Section


def markdown(*blocks: Block, level: int = 1) -> str:
    return "\n\n".join(_paragraphs(blocks, level))


def _paragraphs(blocks: Iterable[Block], level: int) -> Iterator[str]:
    for block in blocks:
        match block:
            case Section(title, inside):
                yield f"{'#' * level} {_text(title)}"
                yield from _paragraphs(inside, level + 1)
            case Facts(items):
                yield "\n".join(f"- **{name}:** {_text(fact)}" for name, fact in items.items())
            case Table(rows):
                columns = block.columns
                lines = [columns, ["---"] * len(columns), *([row.get(it, "") for it in columns] for row in rows)]
                yield "\n".join(
                    "| " + " | ".join(_text(it).replace("|", r"\|") for it in line) + " |" for line in lines
                )
            case _:
                yield _text(block)


def _text(value: object) -> str:
    """The name of a unit or a data set must not become a tag, a link or a new line."""
    return re.sub(r"<(?=\S)|\](?=\()", r"\\\g<0>", " ".join(str(value).split()))
