"""`-f`: files, folders and standard input, in kubectl's order."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, dig, group_of
from trimtab.manifests import MAX_BYTES, Located, parse_located
from trimtab.manifests.read import ENCRYPTED
from trimtab.normal import is_namespaced, normalize
from trimtab.normal.schema import check_spelling
from trimtab.render.storage import manifests_in
from trimtab_cli.wrap.instructions import FLUX_DECRYPT, KAPP

_SUFFIXES = (".json", ".yaml", ".yml")
_SETTINGS = (
    ("serviceAccountName", str, "a name"),
    ("adopt", bool, "true or false"),
    ("atomic", bool, "true or false"),
    ("pruneLimit", int, "a whole number"),
    ("suspend", bool, "true or false"),
)


def read(filenames: Sequence[str], *, recursive: bool = False, may_be_empty: bool = False) -> list[Located]:
    found: list[Located] = []
    for filename in filenames:
        count = len(found)
        found += _read(filename, recursive, may_be_empty)
        if len(found) == count and not may_be_empty:
            raise _empty("standard input" if filename == "-" else filename)
    for manifest, place in found:
        with at(place):
            _refuse_encrypted(manifest)
            _check_kind(group_of(manifest["apiVersion"]), manifest["kind"])
    return found


def _empty(where: object) -> InvalidInput:
    """A failed `helm template` prints nothing. That must not become a Render that prunes what it should hold."""
    return InvalidInput(f"no manifests in {where}. Check the command or the files that should supply them.")


def _refuse_encrypted(manifest: Object) -> None:
    """An object is meant to reach the cluster encrypted only if an operator decrypts it there."""
    decrypt = dig(manifest, "metadata", "annotations", FLUX_DECRYPT)
    is_for_operator = manifest["kind"] == "SopsSecret" or str(decrypt).lower() == "disabled"
    if dig(manifest, "sops", "mac") and not is_for_operator:
        raise InvalidInput(ENCRYPTED)


def _check_kind(group: str, kind: str) -> None:
    """Kinds that no cluster has."""
    if group == "kustomize.config.k8s.io":
        raise InvalidInput("this is for Kustomize. Build it first: kubectl kustomize DIR | trimtab ... -f -")
    if (group, kind) == (KAPP, "Config"):
        raise InvalidInput(
            f"this is for kapp. Take it out, and say its rules in {names.IGNORE} and {names.WAVE}."
        )
    check_spelling(group, kind)


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put the file and line in front of any complaint about a manifest."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None


@contextmanager
def placing(pattern: str, found: Sequence[Located], first: int = 0) -> Iterator[None]:
    """For complaints that name a manifest by its number."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(with_places(str(error), pattern, found, first)) from None


def with_places(message: str, pattern: str, found: Sequence[Located], first: int = 0) -> str:
    """The message with a file and line for each number that `pattern` captures."""
    places = {str(number): place for number, (_, place) in enumerate(found, first)}
    return re.sub(pattern, lambda match: places.get(match[1], match[0]), message)


def require_name(manifest: Object) -> None:
    name = dig(manifest, "metadata", "name")
    if not name or not isinstance(name, str):
        raise InvalidInput(f"this {manifest['kind']} has no metadata.name. Give it one, as text.")


def form_of(manifest: Object, namespace: str | None, definitions: Sequence[Object]) -> Object:
    """The normal form of a manifest that must say which object it is."""
    require_name(manifest)
    if is_render(manifest):
        _check_settings(manifest)
    return normalize(manifest, namespace=namespace, definitions=definitions)


def _check_settings(render: Object) -> None:
    """In a cluster the CRD's schema checks these."""
    for field, shape, words in _SETTINGS:
        if not isinstance(dig(render, "spec", field), shape | None):
            raise InvalidInput(f"spec.{field} must be {words}.")
    if dig(render, "spec", "mode") not in (None, *names.Mode):
        raise InvalidInput(f"spec.mode must be {' or '.join(names.Mode)}.")


def is_render(manifest: Object) -> bool:
    return (group_of(manifest["apiVersion"]), manifest["kind"]) == (names.GROUP, names.RENDER_KIND)


def definitions_in(found: Sequence[Located]) -> list[Object]:
    """The CRDs among the manifests, and among the resources of Renders."""
    candidates = [manifest for manifest, _ in found]
    for manifest, place in found:
        with at(place):
            if is_render(manifest) and isinstance(resources := manifests_in(manifest), list):
                candidates += resources
    return [candidate for candidate in candidates if dig(candidate, "kind") == "CustomResourceDefinition"]


def scopes_in(definitions: Sequence[Object]) -> dict[tuple[str, str], bool]:
    """Whether each kind that they define has namespaces, by group and kind."""
    kinds = [(dig(it, "spec", "group"), dig(it, "spec", "names", "kind")) for it in definitions]
    return {
        kind: is_namespaced(*kind, definitions) is not False
        for kind in kinds
        if all(isinstance(word, str) for word in kind)
    }


def _read(filename: str, recursive: bool, may_be_empty: bool) -> Iterator[Located]:
    if filename.startswith(("http://", "https://")):
        raise InvalidInput("-f does not fetch URLs. Pipe the file in: curl -fsSL URL | trimtab ... -f -")
    try:
        if filename == "-":
            yield from parse_located(sys.stdin.buffer.read(MAX_BYTES + 1), "<stdin>")
            return
        path = Path(filename)
        for file in _files_in(path, recursive) if filename and path.is_dir() else [path]:
            with file.open("rb") as stream:
                data = stream.read(MAX_BYTES + 1)
            located = parse_located(data, str(file))
            # In a folder, a file of comments is someone's choice. One with nothing at all is a failure.
            if not (located or b"#" in data or may_be_empty):
                raise _empty(file)
            yield from located
    except OSError as error:
        raise InvalidInput(f"{error.filename or filename}: {error.strerror}.") from None


def _files_in(folder: Path, recursive: bool) -> Iterator[Path]:
    if (folder / "Chart.yaml").is_file():
        raise InvalidInput(f"{folder} is a Helm chart. Render it first: helm template DIR | trimtab ... -f -")
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            if recursive and not path.is_symlink():
                yield from _files_in(path, recursive)
        elif path.suffix in _SUFFIXES:
            yield path
