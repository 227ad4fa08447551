"""A make-believe cluster in which the manifests of `--against` have been applied."""

import base64
from collections.abc import Sequence
from contextlib import suppress

from trimtab import names
from trimtab.admission import admit_render
from trimtab.child.generated import generated_keys
from trimtab.child.model import Owner, child_of
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, ensure, group_of
from trimtab.kinds import kind_of
from trimtab.manifests import Located, to_json
from trimtab.normal import is_namespaced
from trimtab.render.model import Render
from trimtab_cli import inputs
from trimtab_cli.diff.effects import Effect
from trimtab_cli.installation import Installation
from trimtab_controller.forecast import settle
from trimtab_controller.in_memory import InMemoryCluster

_GENERATED = base64.b64encode(b"generated").decode()


class Files:
    def __init__(self, manifests: Sequence[Located], namespace: str, definitions: Sequence[Object]) -> None:
        self.cluster, self._definitions = InMemoryCluster(definitions), definitions
        self.objects = self.cluster.objects
        for manifest, place in manifests:
            with inputs.at(place):
                form = inputs.form_of(manifest, namespace, definitions)
                if inputs.is_render(manifest):
                    metadata = {"namespace": namespace, **form["metadata"]}
                    settle(self.cluster, {**manifest, "metadata": metadata}, inputs.scopes_in(definitions))
                else:
                    ensure(form, "metadata", "annotations")[names.LAST_APPLIED] = to_json(manifest)
                    namespaced = self._is_namespaced(form["apiVersion"], form["kind"])
                    child = child_of(Owner(namespace, ""), manifest, form, namespaced=namespaced)
                    self.cluster.put(self.cluster.stored_as(child.form, None))
        self._generate_values()

    def _generate_values(self) -> None:
        """The Secrets have long had theirs, so making them is no difference."""
        for obj in [obj for key, obj in self.objects.items() if key.kind == "Secret"]:
            with suppress(InvalidInput):  # an export, which has its values
                if keys := generated_keys(obj):
                    self.cluster.put({**obj, "data": obj.get("data", {}) | dict.fromkeys(keys, _GENERATED)})

    def _is_namespaced(self, api_version: str, kind: str) -> bool:
        return is_namespaced(group_of(api_version), kind, self._definitions) is not False

    async def is_namespaced(self, api_version: str, kind: str) -> bool:
        return self._is_namespaced(api_version, kind)

    async def get(self, api_version: str, key: Key) -> Object | None:
        return await self.cluster.get(await self.cluster.resource(api_version, key.kind), key)

    async def list(self, api_version: str, kind: str, namespace: str) -> Sequence[Object]:
        return await self.cluster.list(await self.cluster.resource(api_version, kind), namespace)

    async def custom_workloads(self, namespace: str) -> Sequence[Object]:
        found = (obj for key, obj in self.objects.items() if namespace in ("", key.namespace))
        return [obj for obj in found if kind_of(obj).custom_plural]

    async def namespace(self, name: str) -> Object | None:
        return self.objects.get(Key("", "Namespace", "", name))

    async def installation(self) -> Installation:
        return Installation()

    async def effects_on_release(self, render: Render) -> tuple[Render, Sequence[Effect]]:
        return render, []  # only a cluster has Helm's records

    async def admit(self, render: Object, stored: Object | None) -> Object:
        return admit_render(render, stored).object
