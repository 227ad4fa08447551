"""Sorts the files of a check into definitions, samples and whatever else the samples need."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, clone, dig, group_of, key_of
from trimtab.manifests import Located
from trimtab_cli import inputs
from trimtab_cli.check.edits import changed_fields

HOME = "default"
_WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_SHORTEST_SECRET = 6  # anything shorter also turns up in ordinary words
_SHORTEST_GENERATED_SECRET = 16  # a Secret that an operator makes also holds words like "postgres"
_CREDENTIAL = re.compile(r"(?i)pass|pwd|token|secret|key")


@dataclass(frozen=True)
class Sample:
    manifest: Object
    schema: Object
    place: str

    def __str__(self) -> str:
        return f"{self.manifest['kind']}/{self.manifest['metadata']['name']}"

    @property
    def namespace(self) -> str:
        """Empty if it is cluster-scoped."""
        return str(self.manifest["metadata"].get("namespace", ""))


@dataclass(frozen=True)
class Files:
    definitions: Sequence[Object]
    webhooks: Sequence[Object]
    prerequisites: Sequence[Object]
    samples: Sequence[Sample]
    helpers: Sequence[Sample] = ()
    """Resources of the operator's own kinds that are only prerequisites, and are not probed."""

    @property
    def resources(self) -> list[Sample]:
        return [*self.samples, *self.helpers]

    def namespaces(self) -> set[str]:
        everything = (*self.prerequisites, *(sample.manifest for sample in self.resources))
        return {name for each in everything if (name := each["metadata"].get("namespace"))}

    def companions(self, sample: Sample) -> list[Sample]:
        """The other resources that it may depend on: those of other kinds, and those that it needs."""
        named = self.needed_by(sample)
        of_other_kinds = [it for it in self.resources if it.manifest["kind"] != sample.manifest["kind"]]
        return _without_namesakes([sample, *named, *of_other_kinds])[1:]

    def needed_by(self, sample: Sample) -> list[Sample]:
        """The helpers, and the samples whose names stand in this one or in one of those."""
        found = [sample, *self.helpers]
        for each in found:
            words = set(strings_in({key: value for key, value in each.manifest.items() if key != "metadata"}))
            found += [
                other
                for other in self.samples
                if other not in found and other.manifest["metadata"]["name"] in words
            ]
        return _without_namesakes(found)[1:]

    def secret_values(self) -> set[str]:
        """With their lines, since a diff shows a file line by line."""
        values = {value for each in self.prerequisites for value in secret_values(each)}
        lines = {line.strip() for value in values for line in value.splitlines()}
        return values | {line for line in lines if len(line) >= _SHORTEST_SECRET}


def _without_namesakes(samples: Sequence[Sample]) -> list[Sample]:
    """The first of each name. Examples, or the versions of one, often share it, and cannot exist together."""
    by_key: dict[Key, Sample] = {}
    for sample in samples:
        by_key.setdefault(key_of(sample.manifest), sample)
    return list(by_key.values())


def sort_files(found: Sequence[Located], only_prerequisites: Sequence[str] = ()) -> Files:
    """`only_prerequisites` names samples as KIND or KIND/NAME."""
    for manifest, place in found:
        with inputs.at(place):
            inputs.require_name(manifest)
    definitions = [manifest for manifest, _ in found if manifest["kind"] == "CustomResourceDefinition"]
    by_kind = {(dig(each, "spec", "group"), dig(each, "spec", "names", "kind")): each for each in definitions}
    webhooks, prerequisites, samples = [], [], []
    for manifest, place in found:
        definition = by_kind.get((group_of(manifest["apiVersion"]), manifest["kind"]))
        if definition is not None:
            with inputs.at(place):
                samples.append(_sample(manifest, definition, place))
        elif manifest["kind"] in _WEBHOOK_KINDS:
            webhooks.append(manifest)
        elif manifest["kind"] != "CustomResourceDefinition":
            prerequisites.append(_authored(manifest))
    if not samples:
        raise InvalidInput(
            "the files hold no sample. Pass the operator's CustomResourceDefinition and a resource of that "
            "kind: -f crd.yaml -f sample.yaml"
        )
    for name in only_prerequisites:
        if not any(_is_called(sample, name) for sample in samples):
            raise InvalidInput(f"no sample is called {name!r}. There are: {', '.join(map(str, samples))}.")
    helpers = [each for each in samples if any(_is_called(each, name) for name in only_prerequisites)]
    if len(helpers) == len(samples):
        raise InvalidInput("every sample is marked as a prerequisite. Leave at least one to be probed.")
    return Files(
        definitions, webhooks, prerequisites, [each for each in samples if each not in helpers], helpers
    )


def _is_called(sample: Sample, name: str) -> bool:
    return name.lower() in (str(sample).lower(), sample.manifest["kind"].lower())


def changes_since(old: Sequence[Located], files: Files) -> dict[str, list[str]]:
    """By sample, the fields that its definition has added or altered since these older definitions."""
    changes = {}
    for sample in files.samples:
        group, _, version = sample.manifest["apiVersion"].rpartition("/")
        for definition, _ in old:
            kind = dig(definition, "spec", "group"), dig(definition, "spec", "names", "kind")
            versions = dig(definition, "spec", "versions")
            if kind == (group, sample.manifest["kind"]) and versions:
                # A version that is new is compared with the one that was stored.
                nearest = max(
                    versions, key=lambda each: (each.get("name") == version, bool(each.get("storage")))
                )
                schema = dig(nearest, "schema", "openAPIV3Schema") or {}
                changes[str(sample)] = changed_fields(schema, sample.schema)
    if not changes:
        kinds = ", ".join(sorted({sample.manifest["kind"] for sample in files.samples}))
        raise InvalidInput(
            f"--since holds no definition of {kinds}. Pass the older CustomResourceDefinition."
        )
    return changes


def _sample(manifest: Object, definition: Object, place: str) -> Sample:
    version = manifest["apiVersion"].rpartition("/")[2]
    served = {
        each.get("name"): each for each in dig(definition, "spec", "versions") or () if each.get("served")
    }
    if version not in served:
        raise InvalidInput(f"its definition does not serve {version}. Use one of: {', '.join(served)}.")
    manifest = _without_nulls(_authored(manifest))
    namespace = manifest["metadata"].pop("namespace", None)
    if dig(definition, "spec", "scope") != "Cluster":
        manifest["metadata"]["namespace"] = namespace or HOME
    return Sample(manifest, dig(served[version], "schema", "openAPIV3Schema") or {}, place)


def _without_nulls(fields: Object) -> Object:
    """An edit is a merge patch, which cannot put a null back. So no copy is created with one."""
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in fields.items()
        if value is not None
    }


def _authored(manifest: Object) -> Object:
    """Without what `kubectl get -o yaml` adds."""
    manifest = {key: value for key, value in clone(manifest).items() if key != "status"}
    kept = ("name", "namespace", "labels", "annotations")
    manifest["metadata"] = {
        key: value for key, value in manifest["metadata"].items() if key in kept and value
    }
    manifest["metadata"].get("annotations", {}).pop(names.LAST_APPLIED, None)
    return manifest


def with_local_webhooks(manifest: Object, port: int, authority: bytes) -> Object:
    """A definition or webhook configuration whose webhooks are those of a process on this machine."""
    manifest = clone(manifest)
    for webhook in (*(manifest.get("webhooks") or ()), dig(manifest, "spec", "conversion", "webhook")):
        if service := dig(webhook, "clientConfig", "service"):
            webhook["clientConfig"] = {
                "url": f"https://localhost:{port}{service.get('path', '')}",
                "caBundle": base64.b64encode(authority).decode(),
            }
    return manifest


def secret_values(obj: Object, *, is_generated: bool = False) -> set[str]:
    """The values of a Secret: plain, encoded, and escaped as in a log of JSON. Any other object has none."""
    if (obj["apiVersion"], obj["kind"]) != ("v1", "Secret"):
        return set()
    values: set[str] = set()
    for field in ("data", "stringData"):
        for key, text in obj[field].items() if isinstance(obj.get(field), dict) else ():
            if not isinstance(text, str):
                continue
            plain, encoded = text, base64.b64encode(text.encode()).decode()
            if field == "data":
                encoded = text
                with suppress(ValueError):
                    plain = base64.b64decode(text).decode()
            forms = encoded, plain.strip(), json.dumps(plain.strip(), ensure_ascii=False)[1:-1]
            may_be_a_word = is_generated and not _CREDENTIAL.search(key)
            shortest = _SHORTEST_GENERATED_SECRET if may_be_a_word else _SHORTEST_SECRET
            values |= {form for form in forms if len(form) >= shortest}
    return values


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from strings_in(member)
