"""The whole pipeline on plain manifests, with no cluster."""

from collections.abc import Sequence
from dataclasses import replace

from trimtab import names
from trimtab.admission.context import OFFLINE, Context
from trimtab.admission.render import admit_render
from trimtab.admission.workload import admit_workload
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, dig
from trimtab.normal import normalize


def preview(
    manifests: Sequence[Object], context: Context = OFFLINE, *, namespace: str | None = None
) -> list[Object]:
    """Each manifest as a cluster with Trimtab would store it. Definitions among them apply to the others."""
    own = [manifest for manifest in manifests if manifest.get("kind") == "CustomResourceDefinition"]
    context = replace(context, definitions=[*own, *context.definitions])
    previews = []
    for number, manifest in enumerate(manifests, start=1):
        try:
            previews.append(_preview(manifest, context, namespace))
        except InvalidInput as error:
            name = ascii(f"{manifest.get('kind')}/{dig(manifest, 'metadata', 'name')}"[:320])[1:-1]
            raise InvalidInput(f"manifest {number} ({name}): {error}") from None
    return previews


def _preview(manifest: Object, context: Context, namespace: str | None) -> Object:
    form = normalize(manifest, namespace=namespace, definitions=context.definitions)
    if (form["apiVersion"], form["kind"]) == (names.API_VERSION, names.RENDER_KIND):
        if namespace:
            form["metadata"].setdefault("namespace", namespace)
        return admit_render(form, None, context).object
    admitted = admit_workload(form, None, context).object
    return form if admitted is form else normalize(admitted)
