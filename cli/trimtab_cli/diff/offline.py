"""Comparing two sets of files."""

from collections.abc import Sequence

from trimtab import names
from trimtab.admission import admit_render
from trimtab.child.policy import may_prune
from trimtab.fields.objects import Object, dig
from trimtab.manifests import Located
from trimtab.render.storage import manifests_in
from trimtab_cli import inputs
from trimtab_cli.diff.comparison import direct_effects
from trimtab_cli.diff.effects import Action, Effect
from trimtab_cli.diff.followers import with_followers
from trimtab_cli.diff.in_files import Files


async def compare(new: Sequence[Located], old: Sequence[Located], namespace: str) -> list[Effect]:
    """Each side is the whole of an application, so whatever only the old one has is pruned."""
    if not all(any(inputs.is_render(manifest) for manifest, _ in side) for side in (new, old)):
        new, old = _unwrapped(new, namespace), _unwrapped(old, namespace)
    files = Files(old, namespace, inputs.definitions_in([*old, *new]))
    effects = await direct_effects(files, new, namespace)
    covered = {effect.key for effect in effects}
    for key, obj in files.objects.items():
        if key not in covered and key.kind != names.REVISION_KIND:
            kept = Effect(key, Action.DROPPED, message="it is left in place")
            effects.append(Effect(key, Action.PRUNED, before=obj) if may_prune(obj) else kept)
    return await with_followers(files, effects)


def only_namespace(found: Sequence[Located]) -> str:
    """The one namespace that the manifests name, so that an export matches a manifest that names none."""
    named = {
        name
        for manifest, _ in found
        if isinstance(name := dig(manifest, "metadata", "namespace"), str) and name
    }
    return named.pop() if len(named) == 1 else "default"


def _unwrapped(found: Sequence[Located], namespace: str) -> list[Located]:
    """A Render is compared with plain manifests by its resources."""
    plain = []
    for manifest, place in found:
        if not inputs.is_render(manifest):
            plain.append(Located(manifest, place))
            continue
        with inputs.at(place):
            inputs.require_name(manifest)
            render = _within(manifest, namespace)
            admit_render(render)  # only to refuse a malformed one
        home = render["metadata"]["namespace"]
        plain += [Located(_within(item, home), place) for item in manifests_in(render)]
    return plain


def _within(manifest: Object, namespace: str) -> Object:
    """Normalizing takes the namespace off again where the kind has none."""
    metadata = manifest["metadata"]
    return {**manifest, "metadata": {**metadata, "namespace": metadata.get("namespace") or namespace}}
