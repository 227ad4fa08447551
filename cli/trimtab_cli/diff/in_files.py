"""A make-believe cluster in which the manifests of `--against` have been applied."""

from collections.abc import Sequence

from trimtab import names
from trimtab.admission import admit_render, admit_workload
from trimtab.child import marks
from trimtab.child.model import Owner, child_of
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Trial
from trimtab.fields.objects import Key, Object, ensure, group_of, key_of
from trimtab.fields.paths import format_path
from trimtab.kinds import kind_of
from trimtab.manifests import Located, to_json
from trimtab.normal import is_namespaced
from trimtab.render.model import parse_render
from trimtab_cli import inputs
from trimtab_cli.installation import Installation
from trimtab_cli.rbac.needs import Permission

_LONG_AGO = "1970-01-01T00:00:00Z"


def forecast(trial: Trial, body: Object, live: Object | None) -> Object | Refusal:
    """What a dry run would probably say. It knows what cannot change, but not what is invalid."""
    if live is None or trial.creates:
        return body
    if fixed := kind_of(body).immutable(body, live):
        return Refusal(422, "Invalid", "", [{"field": format_path(fields)} for fields in fixed])
    return admit_workload(body, live, field_manager=names.FIELD_MANAGER).object


class Files:
    def __init__(self, manifests: Sequence[Located], namespace: str, definitions: Sequence[Object]) -> None:
        self.objects: dict[Key, Object] = {}
        self._definitions = definitions
        for manifest, place in manifests:
            with inputs.at(place):
                form = inputs.form_of(manifest, namespace, definitions)
                if inputs.is_render(manifest):
                    metadata = {**form["metadata"], "creationTimestamp": _LONG_AGO}
                    metadata.setdefault("namespace", namespace)
                    self._store_render(admit_render({**manifest, "metadata": metadata}).object)
                else:
                    ensure(form, "metadata", "annotations")[names.LAST_APPLIED] = to_json(manifest)
                    namespaced = self._is_namespaced(form["apiVersion"], form["kind"])
                    child = child_of(Owner(namespace, ""), manifest, form, namespaced=namespaced)
                    self.objects[child.key] = child.form

    def _store_render(self, render: Object) -> None:
        self.objects[key_of(render)] = render
        parsed = parse_render(render, scopes=inputs.scopes_in(self._definitions))
        for item in parsed.items.values():
            child = item.child(parsed.owner)
            self.objects.setdefault(child.key, marks.marked(child.form, child))

    def _is_namespaced(self, api_version: str, kind: str) -> bool:
        return is_namespaced(group_of(api_version), kind, self._definitions) is not False

    async def is_namespaced(self, api_version: str, kind: str) -> bool:
        return self._is_namespaced(api_version, kind)

    async def plural(self, api_version: str, kind: str) -> None:
        return None

    async def allows(self, user: str, permission: Permission) -> None:
        return None

    async def get(self, api_version: str, key: Key) -> Object | None:
        # Only a server can convert between versions. Fields that the two spell differently will differ.
        return {**self.objects[key], "apiVersion": api_version} if key in self.objects else None

    async def list(self, api_version: str, kind: str, namespace: str) -> Sequence[Object]:
        return [
            obj
            for key, obj in self.objects.items()
            if (key.group, key.kind) == (group_of(api_version), kind) and namespace in ("", key.namespace)
        ]

    async def namespace(self, name: str) -> Object | None:
        return self.objects.get(Key("", "Namespace", "", name))

    async def installation(self) -> Installation:
        return Installation()

    async def admit(self, render: Object, stored: Object | None) -> Object:
        return admit_render(render, stored).object

    async def try_out(self, trial: Trial, body: Object, live: Object | None) -> Object | Refusal:
        return forecast(trial, body, live)
