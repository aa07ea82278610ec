"""The pages' links lead somewhere, and the generated page is up to date."""

import re
from functools import cache
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from scripts import event_reference
from tests.docs.examples import PAGES
from tests.support.programs import ROOT


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links_in(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    return [urlsplit(link) for token in inline if (link := token.attrs.get("href") or token.attrs.get("src"))]


@cache
def anchors_in(page):
    """As GitHub derives them from the headings."""
    tokens = tokens_of(page)
    headings = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_within_the_project_lead_somewhere(page):
    for link in links_in(page):
        if not link.scheme:
            target = page.parent / link.path if link.path else page
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in anchors_in(target), link.geturl()


def test_the_event_reference_is_not_stale():
    assert event_reference.PAGE.read_text(encoding="utf-8") == event_reference.reference(), (
        "run `make schemas`"
    )
