"""The checks, in the order in which one fault explains the next. They read and dry-run, and change nothing."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from trimtab import kube, names
from trimtab.admission import loops
from trimtab.child.refusals import Refusal
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Object, annotations_of, dig, key_of
from trimtab.fields.times import format_time, parse_time
from trimtab.kube import ApiError, Client, UnknownKind
from trimtab.kube.definitions import APPLY_THEM, outdated_definitions
from trimtab.render.authoring import build_render, readiness
from trimtab.render.storage import is_admitted
from trimtab_cli.cluster import describe_error
from trimtab_cli.doctor import permissions
from trimtab_cli.doctor.certificate import judge_certificate
from trimtab_cli.doctor.finding import REINSTALL, Finding, Verdict
from trimtab_cli.events import current_loops
from trimtab_cli.installation import CONTROLLER, WEBHOOK, home_of
from trimtab_cli.rbac.needs import Permission
from trimtab_cli.rbac.reviews import Reviews
from trimtab_webhook.crd_policy import BINDINGS, POLICIES
from trimtab_webhook.secret_paths import SECRET_PATH

_PROBE = "trimtab-doctor-probe"
_ASK_AN_ADMIN = "A cluster admin can make this check."


async def examine(client: Client, namespace: str) -> AsyncIterator[tuple[str, Finding]]:
    """`namespace` is where admission is tried. Trimtab's own is read from the webhook configuration."""
    exam = _Exam(client, namespace)
    for name, check, is_essential in (
        ("CRDs", exam.definitions, True),
        ("CRD versions", exam.schemas, False),
        ("Webhook configuration", exam.configuration, True),
        ("CRD protection", exam.crd_policy, False),
        ("Certificate", exam.certificate, False),
        ("Render admission", exam.render_admission, False),
        ("Workload admission", exam.workload_admission, False),
        ("Permissions", exam.permissions, False),
        ("Leader", exam.leader, False),
        ("Renders", exam.renders, False),
        ("Write loops", exam.write_loops, False),
    ):
        try:
            finding = await check()
        except ApiError as error:
            if error.status in (0, 401, 404):  # no cluster, no login, no such namespace
                raise
            is_denied = Refusal(error.status, error.reason, error.message).lacks_permission
            remedy = _ASK_AN_ADMIN if is_denied else "Try another namespace with -n."
            finding = Finding(Verdict.UNKNOWN, describe_error(error), remedy)
        yield name, finding
        if is_essential and finding.verdict is Verdict.FAILED:
            return


@dataclass
class _Exam:
    client: Client
    namespace: str
    home: str = names.DEFAULT_NAMESPACE

    async def definitions(self) -> Finding:
        try:
            for kind in (names.RENDER_KIND, names.WORKLOAD_DEFAULTS_KIND):
                await self.client.resource(names.API_VERSION, kind)
        except UnknownKind as error:
            return Finding(
                Verdict.FAILED, str(error), "Install Trimtab: apply install.yaml, or use its Helm chart."
            )
        return Finding(Verdict.OK, f"{names.RENDER_KIND} and {names.WORKLOAD_DEFAULTS_KIND} are served")

    async def schemas(self) -> Finding:
        if outdated := await outdated_definitions(self.client):
            return Finding(
                Verdict.WARNING, f"missing, or older than this command: {', '.join(outdated)}", APPLY_THEM
            )
        return Finding(Verdict.OK, "they have every field of this release")

    async def configuration(self) -> Finding:
        configuration = await self._configuration()
        if not dig(configuration, "webhooks"):
            message = f"there is no MutatingWebhookConfiguration {names.WEBHOOK_CONFIGURATION}"
            return Finding(Verdict.FAILED, message, REINSTALL)
        self.home = home_of(configuration)
        for webhook in configuration["webhooks"] if configuration else ():
            if not SECRET_PATH.fullmatch(dig(webhook, "clientConfig", "service", "path") or ""):
                remedy = f"The webhook injects it once its rollout has ended. {self._look_at(WEBHOOK)}"
                return Finding(Verdict.WARNING, f"{webhook['name']} has no secret path yet", remedy)
        return Finding(Verdict.OK, f"it calls Trimtab in namespace {self.home}, at secret paths")

    async def crd_policy(self) -> Finding:
        for resource in (POLICIES, BINDINGS):
            if await self.client.get(resource, "", names.CRD_POLICY) is None:
                message = f"there is no {resource.kind} {names.CRD_POLICY}, so the CRDs can be deleted"
                return Finding(Verdict.FAILED, message, f"The webhook creates it. {self._look_at(WEBHOOK)}")
        return Finding(Verdict.OK, "the API server refuses to delete the CRDs")

    async def certificate(self) -> Finding:
        configuration = await self._configuration() or {}
        secret = await self.client.get(kube.SECRETS, self.home, names.TLS_SECRET)
        return judge_certificate(
            secret, configuration, f"{names.WEBHOOK_SERVICE}.{self.home}.svc", datetime.now(UTC)
        )

    async def render_admission(self) -> Finding:
        probe = build_render(_PROBE, [_probe_workload()], namespace=self.namespace)
        try:
            answer = await self.client.create(kube.RENDERS, probe, dry_run=True)
        except ApiError as error:
            if error.status != 500:
                raise
            remedy = f"{self._look_at(WEBHOOK)} The API server must be able to reach port 8443 of its pods."
            cause = SECRET_PATH.sub("/...", error.message)  # people paste this into tickets
            return Finding(Verdict.FAILED, f"the webhook does not answer: {cause}", remedy)
        if not is_admitted(answer):
            return Finding(Verdict.FAILED, "a dry-run Render did not go through the webhook", REINSTALL)
        return Finding(Verdict.OK, "the webhook normalized a dry-run Render")

    async def workload_admission(self) -> Finding:
        """It fails open, so nothing else would ever show that it is not working."""
        probe = _probe_workload()
        probe["metadata"] |= {
            "namespace": self.namespace,
            "labels": {names.ADMISSION: "enabled"},  # or a cluster that is only observed would seem down
            "annotations": {names.RESTARTED_AT: format_time(datetime.now(UTC))},
        }
        answer = await self.client.create(kube.DEPLOYMENTS, probe, dry_run=True)
        if names.RESTARTED_AT in annotations_of(answer["spec"]["template"]):
            return Finding(
                Verdict.OK, f"the webhook stamped a dry-run Deployment in namespace {self.namespace}"
            )
        return Finding(
            Verdict.WARNING,
            f"workloads in namespace {self.namespace} are not changed by the webhook",
            f"That is expected in kube-system, in {self.home}, and in a namespace that is excluded or labelled "
            f"{names.ADMISSION}: disabled or observe. Otherwise the webhook is down.",
        )

    async def permissions(self) -> Finding:
        needs = {WEBHOOK: permissions.of_webhook(self.home)}
        if has_controller := await self._has_controller():
            needs[CONTROLLER] = permissions.of_controller(self.home)
        reviews = Reviews(self.client)
        for account, needed in needs.items():
            user = f"system:serviceaccount:{self.home}:{account}"
            answers = {permission: await reviews.allows(user, permission) for permission in needed}
            if None in answers.values():
                return Finding(Verdict.UNKNOWN, f"you may not ask what {account} may do", _ASK_AN_ADMIN)
            if missing := [_in_words(permission) for permission, allowed in answers.items() if not allowed]:
                return Finding(Verdict.FAILED, f"{account} may not {', '.join(missing)}", REINSTALL)
        write = Permission(self.namespace, "apps", "deployments", "create")
        if has_controller and await reviews.allows(names.BUILT_IN_IDENTITY, write) is False:
            remedy = f"That is intended if every Render must set spec.serviceAccountName. If not: {REINSTALL}"
            return Finding(Verdict.WARNING, f"{names.BUILT_IN_IDENTITY} may not {_in_words(write)}", remedy)
        return Finding(Verdict.OK, f"sufficient for {' and '.join(needs)}")

    async def leader(self) -> Finding:
        leases = {
            lease["metadata"]["name"]: _holder(lease, datetime.now(UTC))
            async for lease in self.client.list(kube.LEASES, self.home)
            if lease["metadata"]["name"].startswith(CONTROLLER)
        }
        if not any(leases.values()):
            if not await self._has_controller():
                return Finding(Verdict.OK, "only the webhook is installed")
            return Finding(
                Verdict.FAILED,
                "no controller holds a Lease, so no Render is kept",
                self._look_at(CONTROLLER),
            )
        if vacant := [name for name, holder in leases.items() if not holder]:
            remedy = f"{self._look_at(vacant[0])} If that shard was removed, delete its Lease."
            return Finding(Verdict.WARNING, f"nobody holds the Lease {', '.join(vacant)}", remedy)
        return Finding(Verdict.OK, ", ".join(f"{holder} holds {name}" for name, holder in leases.items()))

    async def renders(self) -> Finding:
        verdicts = {key_of(render): readiness(render) async for render in self.client.list(kube.RENDERS)}
        summary = f"{sum(map(bool, verdicts.values()))} of {len(verdicts)} ready"
        if unseen := [key for key, verdict in verdicts.items() if verdict.reason == "Unobserved"]:
            example = f"{unseen[0].namespace}/{unseen[0].name}"
            message = f"{summary}; the controller has not seen {len(unseen)}, such as {example}"
            return Finding(
                Verdict.WARNING, message, "If that lasts, check that one shard selects each Render."
            )
        if not all(verdicts.values()):
            return Finding(Verdict.WARNING, summary, "See why with: trimtab status -A")
        return Finding(Verdict.OK, summary)

    async def write_loops(self) -> Finding:
        events = [it async for it in self.client.list(kube.EVENTS, field_selector=f"reason={loops.REASON}")]
        found = current_loops(events, datetime.now(UTC))
        looping = list(dict.fromkeys(f"{it['kind']}/{it['name']} in {it['namespace']}" for it in found))
        if looping:
            message = f"written in a loop: {name_fields(looping)}"
            return Finding(Verdict.WARNING, message, "See by whom with: trimtab loops -A")
        return Finding(Verdict.OK, f"none was reported in the last {loops.CURRENT_SECONDS // 60} minutes")

    async def _configuration(self) -> Object | None:
        return await self.client.get(kube.MUTATING_WEBHOOKS, "", names.WEBHOOK_CONFIGURATION)

    async def _has_controller(self) -> bool:
        accounts = await self.client.resource("v1", "ServiceAccount")
        return await self.client.get(accounts, self.home, CONTROLLER) is not None

    def _look_at(self, deployment: str) -> str:
        return f"See whether it runs, and why not: kubectl -n {self.home} logs deployment/{deployment}."


def _in_words(permission: Permission) -> str:
    return f"{permission.verb} {'every kind' if permission.resource == '*' else permission.resource}"


def _holder(lease: Object, now: datetime) -> str | None:
    renewed = parse_time(dig(lease, "spec", "renewTime"))
    lasts = timedelta(seconds=dig(lease, "spec", "leaseDurationSeconds") or 0)
    return dig(lease, "spec", "holderIdentity") if renewed and now < renewed + lasts else None


def _probe_workload() -> Object:
    labels = {"app": _PROBE}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "probe", "image": "probe:0"}]},
    }
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": _PROBE}, "spec": spec}
