"""The whole check, from the files to the report."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from trimtab import names
from trimtab.fields.objects import Object, labels_of
from trimtab.kube import ApiError, Client, Resource, UnknownKind, connect
from trimtab_cli.check import evidence
from trimtab_cli.check.causes import distinct
from trimtab_cli.check.control import Control
from trimtab_cli.check.coverage import Coverage, Outcome
from trimtab_cli.check.edits import field_names, resolve, root_of
from trimtab_cli.check.files import HOME, Files, Sample, with_local_webhooks
from trimtab_cli.check.findings import FIELD_PROBES, CheckError, Finding, Options
from trimtab_cli.check.lab import Lab, delete
from trimtab_cli.check.observer import ACCOUNT, Observer
from trimtab_cli.check.operator import Operator, prepared
from trimtab_cli.check.pod_labels import label_pods
from trimtab_cli.check.report import Report, report_of
from trimtab_cli.check.schedule import check_sample
from trimtab_cli.check.snapshot import hiding
from trimtab_cli.report.accepted import is_within
from trimtab_cli.sandbox.audit import Requests
from trimtab_cli.sandbox.cluster import run_sandbox
from trimtab_cli.sandbox.control_plane import ControlPlane
from trimtab_cli.sandbox.errors import SandboxError

_START_SECONDS = 120  # `go run` compiles first
_PROGRESS_SECONDS = 10
_SETTLING_SECONDS = 10
_ADMISSION_OF_RENDERS = ("renders", "workloaddefaults")


@contextmanager
def check_sandbox(progress: Callable[[str], object] = lambda step: None) -> Iterator[ControlPlane]:
    """A sandbox in which Renders work, and in which Trimtab mends nothing that an operator writes itself."""
    try:
        with (
            TemporaryDirectory(prefix="trimtab-check-") as folder,
            run_sandbox(Path(folder), durable=False, progress=progress) as sandbox,
        ):
            _prepare(sandbox.plane)
            yield sandbox.plane
    except SandboxError as error:
        raise CheckError(str(error)) from None


def _prepare(plane: ControlPlane) -> None:
    configuration = f"mutatingwebhookconfiguration/{names.WEBHOOK_CONFIGURATION}"
    webhooks = plane.kubectl("get", configuration, "--output=jsonpath={.webhooks[*].name}").split()
    off = [name for name in webhooks if name.partition(".")[0] not in _ADMISSION_OF_RENDERS]
    patch = {"webhooks": [{"name": name, "$patch": "delete"} for name in off]}
    plane.kubectl("patch", configuration, f"--patch={json.dumps(patch)}")
    # Among Trimtab's own accounts, since the audit log records those.
    plane.kubectl("create", "serviceaccount", ACCOUNT, f"--namespace={names.DEFAULT_NAMESPACE}")
    account = f"--serviceaccount={names.DEFAULT_NAMESPACE}:{ACCOUNT}"
    plane.kubectl("create", "clusterrolebinding", ACCOUNT, "--clusterrole=cluster-admin", account)


def coverage_for(files: Files, options: Options) -> list[Coverage]:
    """For each sample, the fields that are to be tried. Raises `InvalidInput` for one that no sample has."""
    known = [list(dict.fromkeys(field_names(root_of(each.schema), each.manifest))) for each in files.samples]
    everything = [name for fields in known for name in fields]
    wanted = [resolve(name, everything) for name in options.fields] or [""]
    skipped = [resolve(name, everything) for name in options.skipped_fields]
    if not set(FIELD_PROBES) & set(options.probes):
        wanted = []
    return [
        Coverage(
            str(sample),
            fields={
                name: Outcome.NOT_REACHED
                for name in fields
                if any(is_within(name, each) for each in wanted)
                and not any(is_within(name, each) for each in skipped)
            },
        )
        for sample, fields in zip(files.samples, known, strict=True)
    ]


def run_check(
    plane: ControlPlane,
    files: Files,
    command: Sequence[str],
    options: Options,
    progress: Callable[[str], object] = lambda step: None,
) -> Report:
    """Checks an operator in a `check_sandbox`, which can serve another check afterwards."""
    started, coverage = time.monotonic(), coverage_for(files, options)
    known = [name for each in coverage_for(files, Options()) for name in each.fields]
    options = replace(options, skipped_fields=[resolve(name, known) for name in options.skipped_fields])
    kubeconfig = plane.kubeconfig_for(names.DEFAULT_NAMESPACE, ACCOUNT, default=files.samples[0].namespace)
    secrets, requests = files.secret_values(), Requests(plane.audit_log)
    try:
        with prepared(command, kubeconfig, files.samples[0].namespace or HOME) as operator:
            progress("Applying the files")
            _apply(plane, files, operator, options)
            run = _Run(plane, files, operator, options, secrets, progress)
            try:
                asyncio.run(run.run(coverage))
            finally:
                if options.keep:
                    evidence.save(options.keep, operator.process.log(), requests.news(), secrets)
    except* (CheckError, SandboxError, ApiError) as errors:
        message = _first_message(errors)
        if suspects := sorted({name for each in coverage for name in +each.under_way}):
            message += (
                f"\nThese fields were being varied, and --skip-field leaves one out: {', '.join(suspects)}"
            )
        raise CheckError(hiding(message, secrets)) from None
    for each in coverage:
        each.notes, each.obstacle = hiding(each.notes, secrets), hiding(each.obstacle, secrets)
    return report_of(run.findings, coverage, options, time.monotonic() - started)


def _first_message(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{error}: {error.message}" if isinstance(error, ApiError) else str(error)


def _apply(plane: ControlPlane, files: Files, operator: Operator, options: Options) -> None:
    def apply(objects: Sequence[Object]) -> None:
        if objects:
            items = [with_local_webhooks(each, options.webhook_port, operator.authority) for each in objects]
            listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
            plane.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", stdin=listing)

    namespaces = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in files.namespaces()
    ]
    apply([*namespaces, *files.definitions])
    apply(files.prerequisites)
    apply(files.webhooks)


async def _served(client: Client, manifest: Object) -> Resource:
    """A kind is served a moment after its definition is stored."""
    for _ in range(600):
        with suppress(UnknownKind):
            return await client.resource(manifest["apiVersion"], manifest["kind"])
        await asyncio.sleep(0.1)
    raise CheckError(f"the API server does not serve {manifest['kind']}. Check the names in its definition.")


@dataclass
class _Run:
    plane: ControlPlane
    files: Files
    operator: Operator
    options: Options
    secrets: set[str]
    progress: Callable[[str], object]
    findings: list[Finding] = field(default_factory=list)

    async def run(self, coverage: Sequence[Coverage]) -> None:
        async with connect(self.plane.kubeconfig, field_manager="trimtab-check") as client:
            tasks = asyncio.TaskGroup()
            observer = Observer(client, Requests(self.plane.audit_log), tasks, self.secrets)
            try:
                async with tasks:
                    labels = self.options.pod_labels
                    labelling = tasks.create_task(label_pods(client, labels)) if labels else None
                    await self._start(client, observer)
                    await self._check_samples(client, observer, coverage)
                    observer.stop()
                    if labelling:
                        labelling.cancel()
            finally:
                self.operator.process.kill()
                with suppress(ApiError):  # with no conversion webhook, the samples may not even be listed
                    for configuration in self.files.webhooks:
                        await delete(client, configuration)
                    await self._clean_up(client, observer)

    async def _start(self, client: Client, observer: Observer) -> None:
        self.progress("Starting the operator")
        resources = [await _served(client, each.manifest) for each in self.files.resources]
        for definition in self.files.definitions:
            spec = definition["spec"]
            for version in [each["name"] for each in spec["versions"] if each["served"]][:1]:
                await _served(client, {"apiVersion": f"{spec['group']}/{version}"} | spec["names"])
        self.operator.start()
        observer.start(resources, self.operator.check)
        deadline = time.monotonic() + _START_SECONDS
        while not observer.read & {(resource.group, resource.plural) for resource in resources}:
            if time.monotonic() > deadline:
                raise self.operator.failure(f"created nothing: it never asked for any {resources[0].plural}")
            await asyncio.sleep(0.1)
        for sample, resource in zip(self.files.resources, resources, strict=True):
            while True:
                try:
                    await client.create(resource, sample.manifest, dry_run=True)
                    break
                except ApiError as error:
                    if not error.transient:
                        raise CheckError(f"{sample.place}: {sample} is refused: {error.message}") from None
                    if time.monotonic() > deadline:
                        raise self.operator.failure(f"serves no webhook: {error.message}") from None
                await asyncio.sleep(0.5)
        await observer.settle(_SETTLING_SECONDS)
        observer.own = observer.disregard_unmarked()

    async def _check_samples(self, client: Client, observer: Observer, coverage: Sequence[Coverage]) -> None:
        end, samples = time.monotonic() + self.options.budget, self.files.samples
        needed = [other for sample in samples for other in self.files.needed_by(sample)]
        # A sample that another one needs often has no children, and then leaves its time to the others.
        queue = sorted(zip(samples, coverage, strict=True), key=lambda pair: pair[0] not in needed)
        for index, (sample, covered) in enumerate(queue):
            self.progress(f"{sample}: learning what the operator makes of it")
            share = (end - time.monotonic()) / (len(samples) - index)
            lab = await self._lab(client, observer, sample, covered, time.monotonic() + share)
            companions = [other.manifest for other in self.files.companions(sample)]
            reporting = asyncio.create_task(self._report_progress(lab))
            try:
                await check_sample(lab, companions, is_needed_by_others=sample in needed)
            finally:
                reporting.cancel()
            if index + 1 < len(samples):
                with suppress(ApiError):
                    await self._clean_up(client, observer, settle=min(_SETTLING_SECONDS, share / 10))
        if not any(covered.children for covered in coverage):
            why = "".join(f" ({note})" for covered in coverage for note in covered.notes)
            raise self.operator.failure(f"created nothing for {', '.join(map(str, samples))}{why}")
        for covered in coverage:
            if not covered.children:
                covered.note("The operator creates nothing for it, so it was not probed.")

    async def _lab(
        self, client: Client, observer: Observer, sample: Sample, coverage: Coverage, deadline: float
    ) -> Lab:
        neighbours, labels = [], {}
        for each in (*self.files.prerequisites, *(other.manifest for other in self.files.needed_by(sample))):
            resource = await client.resource(each["apiVersion"], each["kind"])
            if resource.namespaced and each["metadata"].get("namespace", HOME) == sample.namespace:
                neighbours.append(each)
            elif (each["kind"], each["metadata"]["name"]) == ("Namespace", sample.namespace):
                labels = labels_of(each)
        lab = Lab(
            client,
            observer,
            self.options,
            sample,
            await client.resource(sample.manifest["apiVersion"], sample.manifest["kind"]),
            neighbours,
            labels,
            self.secrets,
            coverage,
            self.findings.append,
            deadline,
        )
        lab.control = Control(lab)
        return lab

    async def _report_progress(self, lab: Lab) -> None:
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            fields = lab.coverage.fields.values()
            tried = sum(outcome is not Outcome.NOT_REACHED for outcome in fields)
            self.progress(
                f"{lab.sample}: probing {len(lab.coverage.children)} children; {tried} of {len(fields)} fields "
                f"tried, {len(distinct(self.findings))} found, {max(0, lab.time_left):.0f} s left"
            )

    async def _clean_up(self, client: Client, observer: Observer, settle: float = 0) -> None:
        """Removes every resource, and the children whose names the next sample or the next check would need."""
        kinds = {(each.manifest["apiVersion"], each.manifest["kind"]) for each in self.files.resources}
        for kind in kinds:
            resources = [obj async for obj in client.list(await client.resource(*kind), metadata_only=True)]
            await asyncio.gather(*(delete(client, obj, force=True) for obj in resources))
        await observer.settle(settle)  # until the operator has seen them go, it would put a child back
        await asyncio.gather(*(delete(client, child, force=True) for child in observer.forget_unmarked()))
