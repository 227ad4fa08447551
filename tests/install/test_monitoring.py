"""The dashboard and the alerts, on a real Prometheus and with its promtool."""

import json
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
import yaml

from e2e.cache import cached
from tests.install.helm import CHART, rendered
from tests.support import build, eventually, wait_ready
from trimtab import names
from trimtab.fields.times import format_time
from trimtab_cli.sandbox.binaries import installed
from trimtab_cli.sandbox.network import free_port

GROUPS = yaml.safe_load((CHART / "alerts.yaml").read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"]]
DASHBOARD = json.loads((CHART / "dashboard.json").read_text())
RULE_TESTS = Path(__file__).with_name("alerts_test.yaml")


def promtool():
    """From the PATH, or out of Debian's package, which needs no root. conda-forge's Prometheus comes without it."""

    def unpack(folder):
        (lists := folder / "lists" / "partial").mkdir(parents=True)
        apt = ["apt-get", f"-oDir::State::Lists={lists.parent}", f"-oDir::Cache={folder}"]
        subprocess.run([*apt, "update"], check=True)
        is_apart = (
            subprocess.run([*apt, "download", "promtool"], cwd=folder).returncode == 0
        )  # from Debian 13 on
        if not is_apart:
            subprocess.run([*apt, "download", "prometheus"], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder], check=True)
        shutil.rmtree(lists.parent)

    return shutil.which("promtool") or cached("promtool", (), unpack) / "usr/bin/promtool"


@pytest.mark.slow
def test_each_alert_fires_when_it_should():
    done = subprocess.run([promtool(), "test", "rules", RULE_TESTS], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(re.findall(r"Trimtab\w+", RULE_TESTS.read_text())) == {rule["alert"] for rule in RULES}


@pytest.fixture
def query(sandbox, tmp_path):
    """Asks a Prometheus that scrapes both programs as the chart's PodMonitor has it."""
    jobs = [
        {
            "job_name": each.process.name,
            "scheme": each.url.partition("://")[0],
            "tls_config": {"insecure_skip_verify": True},
            "static_configs": [{"targets": [each.url.partition("://")[2]]}],
        }
        for each in sandbox.replicas
    ]
    config = {"global": {"scrape_interval": "2s"}, "scrape_configs": jobs}
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"{sandbox.plane.host}:{free_port(sandbox.plane.host)}"
    command = [
        str(installed("prometheus-2.34.0", ["prometheus=2.34.0"]) / "prometheus"),
        f"--config.file={tmp_path / 'prometheus.yaml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={address}",
    ]
    process = sandbox.plane.processes.start("prometheus", command)

    def ask(expression):
        asked = {"query": expression.replace("$__rate_interval", "5m")}
        answer = httpx.get(f"http://{address}/api/v1/query", params=asked, trust_env=False, timeout=60)
        return [
            each for each in answer.raise_for_status().json()["data"]["result"] if each["value"][1] != "NaN"
        ]

    try:
        process.wait_until(lambda: "ready to receive web requests" in process.log())
        yield ask
    finally:
        process.stop()


def test_every_query_finds_what_the_programs_export(api, query):
    eventually(lambda: len(query("up == 1")) == 2)
    soon = {names.PAUSE_UNTIL: format_time(datetime.now(UTC) + timedelta(minutes=10))}
    wait_ready(api, api.create(build.render("shop", [build.config_map()])))
    api.create(build.render("blocked", [build.config_map()]))
    api.create(build.render("watched", [build.config_map("absent")], mode="Report"))
    api.create(build.render("paused", [build.config_map("later")], annotations=soon))
    looping = api.create(build.deployment(spec={"replicas": 0}))

    def is_in_a_loop():
        for _ in range(10):
            api.replace(build.deployment(spec={"replicas": 0}), manager="operator")
        return query(
            f'trimtab_loop_writes_per_minute{{workload="{api.namespace}/{looping["metadata"]["name"]}"}}'
        )

    eventually(is_in_a_loop, interval=0.5)

    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", ()):
            series = eventually(lambda target=target: query(target["expr"]))
            for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
                assert label in series[0]["metric"], panel["title"]

    by_name = {rule["alert"]: rule["expr"] for rule in RULES}
    for expression in by_name.values():
        query(expression)
        assert all(query(name) for name in re.findall(r"trimtab_\w+", expression)), expression
    for alert, render in (("RendersStalled", "blocked"), ("Drift", "watched"), ("PauseEnding", "paused")):
        wanted, expression = f"{api.namespace}/{render}", by_name[f"Trimtab{alert}"]
        eventually(
            lambda it=wanted, asked=expression: it in {s["metric"].get("render") for s in query(asked)}
        )


def test_the_chart_installs_the_rules_of_the_programs_that_it_installs():
    def installed_groups(**controller):
        objects = rendered({"monitoring": {"enabled": True}, "controller": controller})
        return objects["PrometheusRule", "trimtab"]["spec"]["groups"]

    assert installed_groups() == GROUPS
    assert [group["name"] for group in installed_groups(enabled=False)] == ["trimtab-webhook"]


def test_the_chart_installs_the_dashboard_where_grafana_finds_it():
    config = rendered({"monitoring": {"enabled": True}})["ConfigMap", "trimtab-dashboard"]
    assert config["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(config["data"]["trimtab.json"]) == DASHBOARD
