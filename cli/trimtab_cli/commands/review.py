"""`trimtab review`: the request that the API server would send the webhook."""

import uuid
from typing import Annotated

import typer

from trimtab.errors import InvalidInput
from trimtab.fields.digests import digest
from trimtab.fields.objects import Object, key_of
from trimtab_cli import inputs
from trimtab_cli.options import Format, namespace_option
from trimtab_cli.output import emit


def review(
    filename: Annotated[
        str,
        typer.Option("--filename", "-f", metavar="PATH", help="The object being written, or - for stdin."),
    ],
    old: Annotated[
        str | None, typer.Option(metavar="PATH", help="The stored object. With it, the write is an update.")
    ] = None,
    namespace: Annotated[str | None, namespace_option("For an object that names none.")] = "default",
) -> None:
    """Print an AdmissionReview for a manifest, to pipe to curl."""
    new = _only_object(filename, namespace or "default")
    stored = None if old is None else _only_object(old, new["metadata"]["namespace"])
    if stored is not None and key_of(stored) != key_of(new):
        was, now = (f"{key} in {key.namespace}" for key in (key_of(stored), key_of(new)))
        raise InvalidInput(f"--old holds {was}, but -f holds {now}. An update has one object on both sides.")
    emit(_review_of(new, stored), Format.JSON)


def _only_object(filename: str, namespace: str) -> Object:
    (manifest, place), *others = inputs.read([filename])
    if others:
        raise InvalidInput(
            f"{others[0].place}: a review is of one object, and this is a second. "
            "To review them together, make a Render of them with trimtab wrap."
        )
    with inputs.at(place):
        inputs.require_name(manifest)
    metadata = manifest["metadata"]
    return {**manifest, "metadata": {**metadata, "namespace": metadata.get("namespace") or namespace}}


def _review_of(new: Object, old: Object | None) -> Object:
    key, version = key_of(new), new["apiVersion"].rpartition("/")[2]
    kind = {"group": key.group, "version": version, "kind": key.kind}
    # There is no discovery offline. This is the plural of every kind that Trimtab intercepts.
    resource = {"group": key.group, "version": version, "resource": key.kind.lower().removesuffix("s") + "s"}
    return {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": str(uuid.UUID(digest(key))),
            "kind": kind,
            "resource": resource,
            "requestKind": kind,
            "requestResource": resource,
            "name": key.name,
            "namespace": key.namespace,
            "operation": "CREATE" if old is None else "UPDATE",
            "userInfo": {"username": "trimtab-review"},
            "object": new,
            "oldObject": old,
            "dryRun": False,
            "options": {
                "apiVersion": "meta.k8s.io/v1",
                "kind": "CreateOptions" if old is None else "UpdateOptions",
            },
        },
    }
