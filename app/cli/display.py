"""A card in the terminal."""

from rich.console import Console, Group, RenderableType
from rich.markdown import Markdown
from rich.panel import Panel
from rich.text import Text

from cds_hooks import Card

_COLOURS = {"critical": "red", "warning": "yellow", "info": "blue"}


def show_card(title: str, card: Card | None, otherwise: str = "No card: sepsis criteria not met.") -> None:
    console = Console()
    colour = _COLOURS[card.indicator] if card else "green"
    body: RenderableType = Text(otherwise)
    if card:
        headline = Text.assemble((f"{card.indicator.upper()}  ", f"bold {colour}"), (card.summary, "bold"))
        body = Group(headline, "", Markdown(card.detail or ""))
    console.print(
        Panel(body, title=Text(title), title_align="left", border_style=colour, width=min(console.width, 110))
    )
