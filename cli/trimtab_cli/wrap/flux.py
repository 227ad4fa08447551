"""What Flux does to an object before it applies it: it decrypts it, and substitutes variables in it.

Flux reads the instructions for both on the top-level object, which is the Render.
"""

import base64
from collections.abc import Sequence

from trimtab.errors import InvalidInput
from trimtab.fields.changes import name_fields
from trimtab.fields.encoding import dumps
from trimtab.fields.objects import Object, key_of
from trimtab.kinds import kind_of
from trimtab.manifests import Located
from trimtab.normal import normalize
from trimtab.render.storage import PACKED_RESOURCES
from trimtab_cli.wrap.instructions import FLUX_DECRYPT, FLUX_SUBSTITUTE, says

_SOPS_VALUE = b"ENC[AES256_GCM,data:"


def annotations_for_render(found: Sequence[Located]) -> dict[str, str]:
    """Raises InvalidInput if one resource forbids substitution while another may count on it."""
    literal = [located for located in found if says(located.manifest, FLUX_SUBSTITUTE, "disabled")]
    if not literal:
        return {}
    for manifest, place in found:
        if _holds_variable(manifest):
            raise InvalidInput(
                f"{place}: {key_of(manifest)} holds a ${{variable}}, but {key_of(literal[0].manifest)} says "
                f"{FLUX_SUBSTITUTE}: disabled, which would hold for the whole Render. "
                "Set that on both, or wrap them apart."
            )
    return {FLUX_SUBSTITUTE: "disabled"}


def hidden_variables(render: Object, found: Sequence[Located]) -> str | None:
    """A warning, if packing has put a variable where Flux cannot see it. It may as well be a script's own."""
    if PACKED_RESOURCES not in render["spec"]:
        return None
    if not (holders := [key_of(manifest) for manifest, _ in found if _holds_variable(manifest)]):
        return None
    return (
        f"this Render is packed, so Flux cannot substitute a ${{variable}} in {name_fields(holders)}. "
        "If it is meant to, run flux envsubst first, or wrap those apart."
    )


def _holds_variable(manifest: Object) -> bool:
    return not says(manifest, FLUX_SUBSTITUTE, "disabled") and b"${" in dumps(manifest)


def refuse_encrypted_values(manifest: Object) -> None:
    """Kustomize's secretGenerator puts an encrypted file into a Secret, which Flux decrypts only at the top level."""
    if not kind_of(manifest).secret or says(manifest, FLUX_DECRYPT, "disabled"):
        return
    for key, value in (normalize(manifest).get("data") or {}).items():  # which holds stringData too
        if _SOPS_VALUE in base64.b64decode(value):
            raise InvalidInput(
                f"{key_of(manifest)}: {key[:60]} is encrypted with SOPS, and Flux decrypts nothing inside a Render. "
                f"Decrypt it first, or set {FLUX_DECRYPT}: disabled if the application does."
            )
