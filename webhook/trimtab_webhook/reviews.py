"""AdmissionReview v1: reading the request, and writing the answer."""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from trimtab.admission import Step
from trimtab.fields.objects import Object, dig
from trimtab_webhook.bodies import BadRequest
from trimtab_webhook.patches import pointer

_TYPE = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
WRITES = ("CREATE", "UPDATE")
_OPERATIONS = (*WRITES, "DELETE", "CONNECT")


class Review(NamedTuple):
    request: Object
    operation: str
    new: Object
    """Empty where there is nothing to admit: a deletion, or a subresource."""

    old: Object | None
    field_manager: str


class Answer(NamedTuple):
    patch: Sequence[Object] = ()
    warnings: Sequence[str] = ()
    steps: Sequence[Step] = ()
    refusal: Object | None = None
    """A Status."""


def refusal(code: int, reason: str, message: str) -> Answer:
    return Answer(refusal={"status": "Failure", "code": code, "reason": reason, "message": message})


def read_review(document: Any) -> Review:
    request = dig(document, "request")
    if not isinstance(request, dict) or not _TYPE.items() <= document.items():
        raise BadRequest(
            "the body must be an admission.k8s.io/v1 AdmissionReview with a request. "
            "`trimtab review` makes one from a manifest; /normalize takes manifests as they are."
        )
    if not request.get("uid") or not isinstance(request["uid"], str):
        raise BadRequest("request.uid must be text that is not empty")
    if (operation := request.get("operation")) not in _OPERATIONS:
        raise BadRequest(f"request.operation must be one of {', '.join(_OPERATIONS)}")
    if operation not in WRITES or request.get("subResource"):
        return Review(request, operation, {}, None, "")
    new = _object(request, "object")
    old = _object(request, "oldObject") if operation == "UPDATE" else None
    manager = dig(request, "options", "fieldManager")
    return Review(request, operation, new, old, manager if isinstance(manager, str) else "")


def _object(request: Object, field: str) -> Object:
    obj = request.get(field)
    if not (
        isinstance(obj, dict)
        and isinstance(obj.get("apiVersion"), str)
        and isinstance(obj.get("kind"), str)
        and isinstance(obj.get("metadata"), dict)
    ):
        raise BadRequest(f"request.{field} must be an object with apiVersion, kind and metadata")
    # Only a review made by hand leaves the namespace to the request. No patch names this field.
    if not obj["metadata"].get("namespace") and isinstance(request.get("namespace"), str):
        obj["metadata"]["namespace"] = request["namespace"]
    return obj


def for_api_server(review: Review, answer: Answer) -> bytes:
    response: Object = {"uid": review.request["uid"], "allowed": answer.refusal is None}
    if answer.refusal:
        response["status"] = answer.refusal
    if answer.patch:
        response["patchType"] = "JSONPatch"
        response["patch"] = base64.b64encode(orjson.dumps(answer.patch)).decode()
    if answer.warnings:
        response["warnings"] = answer.warnings
    return orjson.dumps({**_TYPE, "response": response})


def for_people(review: Review, answer: Answer) -> bytes:
    """The same answer, with the patch readable and the reason for each step."""
    explanation: Object = {"uid": review.request["uid"], "allowed": answer.refusal is None}
    if answer.refusal:
        explanation["status"] = answer.refusal
    explanation["patch"] = answer.patch
    explanation["steps"] = [
        {"stage": stage, "path": pointer(path), "reason": reason} for stage, path, reason in answer.steps
    ]
    explanation["warnings"] = answer.warnings
    return orjson.dumps(explanation, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
