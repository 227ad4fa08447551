"""What needs no browser. `make browser` runs the rest, from browser/."""

from html.parser import HTMLParser

from tests.cli.report.pages import MARKUP, page_with_everywhere
from trimtab_cli.report.page import to_html


def tags_of(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, [name for name, _ in attributes]))
    parser.feed(to_html(page).decode())
    return tags


def test_text_adds_no_element_or_attribute():
    assert tags_of(page_with_everywhere(MARKUP)) == tags_of(page_with_everywhere("plain"))


def test_control_characters_are_spelt_out():
    html = to_html(page_with_everywhere("a\x00\u202e\ud800b")).decode()
    assert r"a\x00\u202e\ud800b" in html
    assert "\u202e" not in html
