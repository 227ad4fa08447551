"""The admission policy that refuses to delete Trimtab's CRDs.

Deleting the Render CRD deletes every Render, and the garbage collector then deletes their children. The API server
enforces a ValidatingAdmissionPolicy by itself, so the refusal holds when Trimtab no longer runs.

The webhook creates the policy, and no manifest lists it. If one did, `helm uninstall` or a GitOps prune could
delete it just before the CRDs. Its owner is the Render CRD, so it goes when that is deleted on purpose.
"""

import logging
from functools import partial
from typing import NoReturn

from trimtab import names
from trimtab.fields.objects import Object
from trimtab.kube import CRDS, RENDERS, Client, Resource, retrying
from trimtab_webhook.keeping import keep

logger = logging.getLogger(__name__)

_GROUP = "admissionregistration.k8s.io"
POLICIES = Resource(_GROUP, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False)
BINDINGS = Resource(
    _GROUP, "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False
)

_RENDER_CRD = f"{RENDERS.plural}.{RENDERS.group}"

# Each with the API server's defaults spelt out, so that a stored spec equals it.
_SPECS: dict[Resource, Object] = {
    POLICIES: {
        "failurePolicy": "Fail",
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {},
            "resourceRules": [
                {
                    "apiGroups": [CRDS.group],
                    "apiVersions": ["*"],
                    "resources": [CRDS.plural],
                    "operations": ["DELETE"],
                    "scope": "*",
                }
            ],
        },
        "validations": [
            {
                "expression": (
                    f"oldObject.spec.group != '{names.GROUP}'"
                    f" || oldObject.metadata.?annotations[?'{names.ALLOW_DELETION}'].orValue('') == 'true'"
                ),
                "reason": "Forbidden",
                "message": (
                    "Deleting Trimtab's CRDs would delete every Render, and with it the objects that it lists. "
                    "Run `trimtab uninstall`, which leaves those running. "
                    f"If no Render is left, annotate the CRD with {names.ALLOW_DELETION}=true."
                ),
            }
        ],
    },
    BINDINGS: {"policyName": names.CRD_POLICY, "validationActions": ["Deny"]},
}


async def keep_crd_policy(client: Client) -> NoReturn:
    converge = partial(retrying, partial(_converge, client), hint="Until then the CRDs can be deleted.")
    watched = [(CRDS, "", _RENDER_CRD), *((resource, "", names.CRD_POLICY) for resource in _SPECS)]
    await keep(converge, client, watched)


async def _converge(client: Client) -> None:
    # A list, since the webhook has no right to get a CRD.
    listing = client.list(CRDS, field_selector=f"metadata.name={_RENDER_CRD}", metadata_only=True)
    owners = [
        {
            "apiVersion": CRDS.api_version,
            "kind": CRDS.kind,
            "name": _RENDER_CRD,
            "uid": crd["metadata"]["uid"],
        }
        async for crd in listing
    ]
    if not owners:
        return
    for resource, spec in _SPECS.items():
        live = await client.get(resource, "", names.CRD_POLICY)
        metadata = {**(live or {}).get("metadata", {}), "name": names.CRD_POLICY, "ownerReferences": owners}
        if live is None:
            await client.create(resource, {"metadata": metadata, "spec": spec})
            logger.info("created %s/%s", resource.kind, names.CRD_POLICY)
        elif (live["metadata"], live["spec"]) != (metadata, spec):
            await client.update(resource, {**live, "metadata": metadata, "spec": spec})
