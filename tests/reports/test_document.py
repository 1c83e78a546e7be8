import asyncio
import shutil

import pytest
from markdown_it import MarkdownIt
from playwright.async_api import async_playwright

from app.evaluation import Estimate
from app.reports.document import (
    Axis,
    Bars,
    Document,
    Dot,
    Facts,
    Headline,
    Headlines,
    KeyPoint,
    KeyPoints,
    Line,
    Listing,
    Note,
    Notice,
    Plot,
    Plots,
    QuotedCard,
    ReportTable,
    Section,
    Track,
    TrackChart,
    markdown,
)
from app.reports.document.html import html
from tests.conftest import require
from tests.support.browser import FLAGS
from tests.support.page import Page

ODD = '<script>x</script> "><img src=x> [a](http://example.org) | b'
FIGURE = Estimate(0.091, 0.05, 0.2)
A4_WIDTH = 688  # CSS pixels between the margins


def test_outside_text_stays_text_in_every_block():
    plot = Plot(ODD, Axis(ODD), Axis(ODD), [Line(ODD, "model", [0, 1], [0, 1])], [Dot(0.5, FIGURE, ODD)])
    blocks = [
        *(ODD, Note(ODD), Notice(ODD, ODD), Facts({ODD: ODD}), ReportTable([{ODD: ODD}]), KeyPoints([KeyPoint(ODD)])),
        *(Headlines([Headline(FIGURE, ".0%", ODD)]), Bars(ODD, {ODD: FIGURE}, ".2f"), Plots([plot])),
        *(Listing(ODD), QuotedCard("info", ODD, ODD), TrackChart([Track(ODD, [0], [1]), Track(ODD, [1])], 6)),
    ]
    report = Document(ODD, ODD, [Section(ODD, blocks)])
    page = Page(html(report))
    assert not {"script", "img", "a", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert page.text.count(ODD) >= 20

    rendered = Page(MarkdownIt("commonmark").enable("table").render(markdown(report)))
    assert not {"script", "img", "a"} & set(rendered.tags)
    assert rendered.tags.count("td") == 3


@pytest.mark.parametrize("columns", [1, 8, 9, 30])
def test_a_wide_table_is_printed_in_parts_that_each_name_the_row(columns):
    table = ReportTable([{f"c{number}": number for number in range(columns)}])
    parts = table.printable_parts
    assert all(part[0] == "c0" and len(part) <= 8 for part in parts)
    assert [column for part in parts for column in part[1:]] == table.columns[1:]


def test_every_column_fits_on_a4():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "needs Chromium on PATH")
    row = {"Unit": "W" * 90} | {f"Hypoperfusion {number}": f"{FIGURE.times(1000):.3f}" for number in range(15)}

    async def clipped():
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
            page = await browser.new_page(viewport={"width": A4_WIDTH, "height": 1000})
            await page.emulate_media(media="print")
            await page.set_content(html(Document("Wide", "", [ReportTable([row])])))
            return await page.evaluate(
                "[...document.querySelectorAll('td, th')].map(cell => "
                "cell.scrollWidth > cell.clientWidth || cell.getBoundingClientRect().right > innerWidth + 0.5)"
            )

    cells = asyncio.run(clipped())
    assert len(cells) > 30
    assert not any(cells)
