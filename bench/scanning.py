"""`trimtab scan` of many Helm releases, beside the commands that people would otherwise run."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile
from typing import NamedTuple

import yaml

from bench import clusters, manifests
from bench.report import Result, Row, progress, spread, table, verdict
from bench.settings import Settings
from deploy.generate import helm_binary
from trimtab.fields.objects import Object
from trimtab_cli.sandbox.audit import Requests
from trimtab_cli.sandbox.control_plane import ControlPlane

_APPLICATIONS = 10  # in a release, of five objects each
_EDITED = 10  # one release in so many
_INSTALLERS = 4


class Run(NamedTuple):
    seconds: float
    cpu: float
    peak: float
    """In MiB."""
    requests: int
    output: bytes


def measure(settings: Settings) -> Result:
    releases = [f"shop-{number}" for number in range(settings.releases)]
    tenth = len(releases) // 10
    with clusters.without_trimtab() as (plane, kubeconfig):
        cluster = _Cluster(plane, kubeconfig)
        cluster.install(releases[:tenth])
        small = [cluster.scan() for _ in range(settings.rounds)]
        cluster.install(releases[tenth:])
        scans, gets = [], []
        for _ in range(settings.rounds):
            scans.append(cluster.scan())
            gets.append(cluster.get(list(json.loads(scans[-1].output)["read"]["objects"])))
        diffs = cluster.diff(releases[:tenth])

    read = json.loads(scans[0].output)["read"]
    runs = {
        f"scan, {tenth} releases": small,
        f"scan, {len(releases)} releases": scans,
        f"`kubectl get`, {len(releases)} releases": gets,
        f"`kubectl diff`, {tenth} releases": [diffs],
    }
    styles = (".1f", ".1f", ".0f", ",.0f")
    lines = (
        [name, *(spread([run[at] for run in each], style) for at, style in enumerate(styles))]
        for name, each in runs.items()
    )
    text = (
        f"The releases list {read['compared']:,} objects. With what Kubernetes adds, the scan read "
        f"{sum(read['objects'].values()):,} of {len(read['objects'])} kinds."
    )
    details = [text, table(["", "Seconds", "CPU seconds", "MiB", "Requests"], lines)]
    return Result(_rows(small, scans, gets, diffs.seconds * len(releases) / tenth), details)


def _rows(small: list[Run], scans: list[Run], gets: list[Run], diff_seconds: float) -> list[Row]:
    seconds, get_seconds = (median(run.seconds for run in runs) for runs in (scans, gets))
    cpu, small_cpu = (median(run.cpu for run in runs) for runs in (scans, small))
    peak = max(run.peak for run in scans)
    return [
        Row(
            "Scan of 200 releases, beside a diff of each",
            f"{seconds:.1f} s ({diff_seconds / seconds:.0f} times as fast)",
            f"`kubectl diff` {diff_seconds:,.0f} s, from a tenth of them",
            "at least 10 times as fast",
            verdict(10 * run.seconds <= diff_seconds for run in scans),
        ),
        Row(
            "Scan of 200 releases, beside reading them",
            f"{seconds:.1f} s ({seconds / get_seconds:.2f} times)",
            f"`kubectl get` {get_seconds:.1f} s",
            "at most 3 times",
            verdict(scan.seconds <= 3 * get.seconds for scan, get in zip(scans, gets, strict=True)),
        ),
        Row(
            "Scan of 200 releases: CPU, memory",
            f"{cpu:.1f} s ({cpu / small_cpu:.1f} times), {peak:.0f} MiB",
            f"20 releases: {small_cpu:.1f} s",
            "at most 11 times, under 300 MiB",
            cpu <= 11 * small_cpu and peak < 300,
        ),
    ]


class _Cluster:
    """Each release has a namespace of its own name. The scan and the diffs must both find the edited ones."""

    def __init__(self, plane: ControlPlane, kubeconfig: Path) -> None:
        self._plane = plane
        self._environment = {
            "HOME": str(plane.state),
            "KUBECONFIG": str(kubeconfig),
            "PATH": os.pathsep.join([str(plane.binaries), str(helm_binary().parent), os.defpath]),
        }
        self._edited: set[str] = set()
        self._chart = plane.state / "chart"
        (self._chart / "templates").mkdir(parents=True)
        (self._chart / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
        (self._chart / "templates/all.yaml").write_text(yaml.safe_dump_all(_chart_objects()))

    def install(self, releases: list[str]) -> None:
        def install_one(name: str) -> None:
            command = ["helm", "install", name, str(self._chart), "-n", name, "--create-namespace"]
            command.append("--disable-openapi-validation")  # most of Helm's time
            subprocess.run(command, env=self._environment, stdout=subprocess.DEVNULL, check=True)

        progress(f"installing {len(releases)} releases")
        with ThreadPoolExecutor(_INSTALLERS) as threads:
            list(threads.map(install_one, releases))
        for name in releases[::_EDITED]:
            self._plane.kubectl("set", "image", "deployment/app-0", "shop=hotfix:2", "-n", name)
            self._edited.add(name)
        clusters.settle(self._plane)

    def scan(self) -> Run:
        run = self._run(
            str(Path(sys.executable).with_name("trimtab")), "scan", "-A", "--watch-for=0", "-ojson"
        )
        report = json.loads(run.output)
        assert not report["unread"], report["unread"]
        assert sorted(each["namespace"] for each in report["findings"]) == sorted(self._edited)
        return run

    def get(self, kinds: list[str]) -> Run:
        run = self._run("kubectl", "get", ",".join(kinds), "-A", "-ojson")
        assert b"hotfix:2" in run.output
        return run._replace(output=b"")

    def diff(self, releases: list[str]) -> Run:
        progress("a diff of each release")
        each = 'helm get manifest "$name" -n "$name" | kubectl diff -n "$name" -f -'
        run = self._run("sh", "-c", f"for name; do {each}; done", "sh", *releases)
        assert run.output.count(b"image: hotfix:2") == len(self._edited.intersection(releases))
        return run

    def _run(self, *command: str) -> Run:
        """The exit code is not checked, since 1 means findings. Each caller checks the output."""
        requests, started = Requests(self._plane.audit_log), time.monotonic()
        with (
            TemporaryFile() as output,
            subprocess.Popen(command, env=self._environment, stdout=output) as process,
        ):
            usage = os.wait4(process.pid, 0)[2]
            seconds = time.monotonic() - started
            output.seek(0)
            cpu, count = usage.ru_utime + usage.ru_stime, sum(1 for _ in requests.news())
            return Run(seconds, cpu, usage.ru_maxrss / 1024, count, output.read())


def _chart_objects() -> list[Object]:
    objects = []
    for number in range(_APPLICATIONS):
        name = f"app-{number}"
        objects += [
            *manifests.application("", name),
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}},
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"token": "c2hvcA=="}},
        ]
    return [each | {"metadata": {"name": each["metadata"]["name"]}} for each in objects]
