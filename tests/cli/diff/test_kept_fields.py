"""`trimtab status` and `trimtab diff` say what stays as other writers have it."""

import pytest

from tests.support import build, entry, eventually, wait_ready


@pytest.fixture
def render(api):
    """It lists a placeholder Secret, which its server has filled."""
    render = build.render("shop", [build.secret(data={})])
    wait_ready(api, api.apply(render))
    api.patch(build.secret(), {"stringData": {"session": "made-at-start"}}, manager="server")
    eventually(lambda: entry(api.get(render), "Secret", "secret").get("kept"))
    return render


def test_diff_shows_a_kept_field_as_no_difference(online, render):
    assert online("diff", "-f", render).out.splitlines() == [
        "= Secret/secret  unchanged",
        "    data.session: kept, of server",
        "No difference.",
    ]


def test_status_names_whose_a_kept_field_is(online, render):
    assert "kept: data.session, of server" in online("status", "shop").out
