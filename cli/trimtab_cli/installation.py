"""How the webhook was installed, as far as that decides what it does with a workload."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Self

from trimtab import names
from trimtab.admission import Context, WorkloadDefaults, opt_in
from trimtab.admission.config_digest import Scope, scope_of
from trimtab.admission.context import OFFLINE
from trimtab.fields.objects import Key, Object, dig, is_terminating, key_of, labels_of
from trimtab.kinds import add_workload_kinds
from trimtab.kinds.stamps import RESTART_STAMPS

if TYPE_CHECKING:
    from trimtab.kube import Client

# Each names a Deployment and its ServiceAccount.
WEBHOOK, CONTROLLER = "trimtab-webhook", "trimtab-controller"


@dataclass(frozen=True)
class Installation:
    """Without arguments, it is the chart's defaults."""

    settings: Context = OFFLINE
    restarts_on_change: bool = True
    exists: bool = True
    is_known: bool = True
    """If not, the defaults stand in."""

    workload_kinds: Sequence[str] = ()

    @classmethod
    def of(cls, webhook: Object) -> Self:
        """From the arguments in its Deployment, which are those of `trimtab webhook`."""
        containers = dig(webhook, "spec", "template", "spec", "containers") or ()
        arguments: Sequence[str] = next(
            (it["args"] for it in containers if "webhook" in it.get("args", ())), []
        )
        words = [word for argument in arguments for word in argument.split("=", 1)]

        def values(flag: str) -> list[str]:
            return [value for word, value in pairwise(words) if word == flag]

        settings = Context(
            own_namespace=key_of(webhook).namespace,
            excluded_namespaces=values("--exclude-namespace"),
            stamps=RESTART_STAMPS.extended(values("--restart-stamp")),
            observes="--observe" in words,
        )
        return cls(
            settings,
            restarts_on_change="--no-restart-on-change" not in words,
            workload_kinds=values("--workload-kind"),
        )

    def context_for(
        self, workload: Object, namespace: Object | None, defaults: Sequence[WorkloadDefaults] = ()
    ) -> Context:
        key = key_of(workload)
        return replace(
            self.settings,
            defaults=defaults,
            objects={Key("", "Namespace", "", key.namespace): namespace, key: workload},
            namespaces={key.namespace: labels_of(namespace)},
            excluded_namespaces=self.settings.excluded_namespaces if self.exists else [key.namespace],
        )

    def followed(self, workload: Object, namespace: Object | None) -> Scope | None:
        """The config outside its Render, if any, whose change restarts the workload."""
        context = self.context_for(workload, namespace)
        is_left_alone = opt_in.is_exempt(workload, context) or opt_in.is_observed(workload, context)
        if is_left_alone or not self.restarts_on_change or is_terminating(workload):
            return None
        return scope_of(workload, b"", by_default=opt_in.follows_by_default(workload, context))


async def read_installation(client: "Client") -> Installation:
    """Reads the webhook's settings, and adds its kinds of workload to this process's table.

    Whoever may not read the webhook configuration can still find Trimtab in its usual namespace.
    """
    from trimtab import kube
    from trimtab_cli.reading import Reader

    reader = Reader(client)
    configuration = await reader.get(kube.MUTATING_WEBHOOKS, "", names.WEBHOOK_CONFIGURATION)
    if configuration is None and not reader.refused:
        return Installation(exists=False)
    webhook = await reader.get(kube.DEPLOYMENTS, home_of(configuration), WEBHOOK)
    installation = Installation.of(webhook) if webhook else Installation(is_known=False)
    add_workload_kinds(installation.workload_kinds)
    return installation


def home_of(configuration: Object | None) -> str:
    """The namespace in which a webhook configuration calls Trimtab."""
    first = next(iter(dig(configuration, "webhooks") or ()), None)
    return dig(first, "clientConfig", "service", "namespace") or names.DEFAULT_NAMESPACE
