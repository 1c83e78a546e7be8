"""A card in the terminal."""

from rich.console import Console, Group, RenderableType
from rich.markdown import Markdown
from rich.panel import Panel
from rich.text import Text

from cds_hooks import Card

WIDEST = 110
_COLOURS = {"critical": "red", "warning": "yellow", "info": "blue"}


def show_card(title: str, card: Card | None, otherwise: str, small_print: str) -> None:
    """Print the card in a frame, or `otherwise` if there is none, and under it the small print, which is Markdown."""
    console = Console()
    width, colour = min(console.width, WIDEST), _COLOURS[card.indicator] if card else "green"
    body: RenderableType = Text(otherwise)
    if card:
        headline = Text.assemble((f"{card.indicator.upper()}  ", f"bold {colour}"), (card.summary, "bold"))
        body = Group(headline, "", Markdown(card.detail or ""))
    console.print(Panel(body, title=Text(title), title_align="left", border_style=colour, width=width))
    console.print(Markdown(small_print), width=width)
