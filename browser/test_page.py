"""The HTML report in a real browser."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from browser.chromium import Chromium, Tab
from tests.cli.report.pages import MARKUP, page_of, page_with_everywhere
from tests.support import Api
from tests.support.build import config_map, service
from tests.support.helm import Helm
from trimtab_cli.report.differences import Difference
from trimtab_cli.report.page import Entry, Write, to_html
from trimtab_cli.sandbox.control_plane import run_control_plane

WRITES = [Write(0, "argo"), Write(5, "operator"), Write(10, "argo")]
IMAGE = Difference("spec.image", "app:1", "app:2", "kubectl-set")
PAGE = page_of(
    Entry(type="loop", section="shop", group="cart", subject="A", message="", timeline=WRITES),
    Entry(type="drift", section="shop", group="cart", subject="B", message="", differences=[IMAGE]),
    Entry(type="drift", section="auth", group="login", subject="C", message=""),
)


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with closing(Chromium(tmp_path_factory.mktemp("profile"))) as running:
        yield running


@pytest.fixture
def opened(chromium, tmp_path):
    def open_html(html, **options):
        (tmp_path / "page.html").write_bytes(html)
        return Tab(chromium, tmp_path / "page.html", **options)

    return open_html


def subjects(tab):
    return [heading.split()[-1] for heading in tab.each("article h3")]


def test_the_page_of_a_real_scan_shows_its_findings_and_loads_nothing(opened, tmp_path):
    with run_control_plane(tmp_path / "cluster", durable=False) as plane, closing(Api(plane)) as api:
        Helm(api, tmp_path).upgrade([config_map(data={"file": "a\nb"}), service()])
        api.patch(config_map(), {"data": {"file": f"a\n{MARKUP}"}}, manager="<i>editor")
        api.delete(service())
        command = [Path(sys.executable).with_name("trimtab"), "scan", "-A", "--watch-for=0", "-ohtml"]
        done = subprocess.run([*command, f"--kubeconfig={plane.kubeconfig}"], stdout=subprocess.PIPE)

    tab = opened(done.stdout)

    assert subjects(tab) == ["Service/web", "ConfigMap/config"]
    assert tab.each("#overview tbody td") == ["default", "Helm release app", "1", "1"]
    assert tab.each(".line") == ["  a", "- b", f"+ {MARKUP}"]
    assert "by <i>editor" in tab.each(".path")[0]
    assert tab.requests == [(tmp_path / "page.html").as_uri()]
    assert tab.errors == []


def test_text_stays_text_even_without_the_policy(opened):
    tab = opened(to_html(page_with_everywhere(MARKUP)), policy=False)
    tab.type("#search", "onerror")
    assert tab.evaluate("[document.title, document.scripts.length]") == [f"{MARKUP}: {MARKUP}", 1]
    assert tab.each("h1, .writer, .remedy code") == [MARKUP] * 3
    assert len(tab.requests) == 1


def test_the_policy_stops_markup_that_got_in_all_the_same(opened):
    html = to_html(PAGE).replace(b"<main>", b"<main><script>document.title='run'</script>")
    assert opened(html, policy=False).evaluate("document.title") == "run"
    assert opened(html).evaluate("document.title") != "run"


def test_a_type_can_be_hidden(opened):
    tab = opened(to_html(PAGE))
    tab.click("input[value=drift]")
    assert subjects(tab) == ["A"]
    assert tab.each("#overview a, #shown") == ["1 of 3 shown", "cart"]
    tab.click("input[value=drift]")
    assert subjects(tab) == ["A", "B", "C"]


def test_a_namespace_can_be_chosen(opened):
    tab = opened(to_html(PAGE))
    tab.type("#section", "a")
    assert subjects(tab) == ["C"]


@pytest.mark.parametrize(
    ("words", "shown"), [("KUBECTL-set", ["B"]), ("cart", ["A", "B"]), ("cart argo", ["A"]), ("(", [])]
)
def test_a_search_finds_all_its_words(opened, words, shown):
    tab = opened(to_html(PAGE))
    tab.type("#search", words)
    assert subjects(tab) == shown


def test_a_group_shows_each_remedy_once_whatever_is_hidden(opened):
    same = {"section": "shop", "group": "cart", "message": "", "remedy": "Mend it."}
    tab = opened(
        to_html(page_of(Entry(type="loop", subject="A", **same), Entry(type="drift", subject="B", **same)))
    )
    assert tab.each(".remedy") == ["Mend it."]
    tab.click("input[value=loop]")
    assert (subjects(tab), tab.each(".remedy")) == (["B"], ["Mend it."])


def test_the_overview_leads_to_a_release(opened):
    tab = opened(to_html(PAGE), height=300)
    tab.click("#overview tbody tr:first-child a")
    assert tab.each(":target h2") == ["login auth"]
    [covered] = tab.each("#filters", "it.getBoundingClientRect().bottom")
    [top] = tab.each(":target h2", "it.getBoundingClientRect().top")
    assert covered <= top < 300


def test_a_timeline_has_each_write_in_its_writers_lane_at_its_time(opened):
    tab = opened(to_html(PAGE))
    shares = "[...it.querySelectorAll('circle')].map(mark => mark.cx.baseVal.value / it.clientWidth)"
    lanes = dict(zip(tab.each(".writer"), tab.each(".writer + svg", shares), strict=True))
    assert lanes == {"argo": pytest.approx([0, 1], abs=0.01), "operator": pytest.approx([0.5], abs=0.01)}


def test_without_scripts_all_is_shown_and_no_filter(opened):
    tab = opened(to_html(PAGE), scripts=False)
    assert subjects(tab) == ["A", "B", "C"]
    assert tab.each("#filters") == []


def test_long_names_fit_a_phone(opened):
    tab = opened(to_html(page_with_everywhere("x" * 253)), width=360)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
