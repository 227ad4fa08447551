"""The radar shares its process with admission, so no error may leave it."""

import asyncio

import pytest

from tests.support import build
from trimtab.admission import Admitted
from trimtab_webhook.radar import Radar


def test_a_review_that_the_radar_cannot_read_is_only_logged(caplog):
    Radar(recorder=None).observe({"operation": "UPDATE", "oldObject": 5}, Admitted(build.deployment()))
    assert "the loop radar failed on a review" in caplog.text


def test_the_radar_runs_on_when_its_metrics_fail(monkeypatch, caplog):
    monkeypatch.setattr(Radar, "_update_gauges", lambda self: 1 / 0)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(Radar(recorder=None).run(), 0.05))
    assert "ZeroDivisionError" in caplog.text
