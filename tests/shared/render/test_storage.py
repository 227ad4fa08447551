import base64
import json
import lzma
import random

import pytest

from tests.controller.actions import annotated
from tests.shared.render.kit import stored
from tests.support import build
from trimtab import InvalidInput, build_render
from trimtab.admission import admit_render
from trimtab.render.model import parse_render
from trimtab.render.storage import ETCD_LIMIT, MAX_MANIFEST_BYTES, is_admitted, size_of


def boards(count):
    """A tenth of a MiB each."""

    def panels(board):
        return json.dumps(
            [{"title": f"panel {board}.{n}", "expr": f"rate(requests_{n}[5m])"} for n in range(1500)]
        )

    return [build.config_map(f"board-{n}", {"board": panels(n)}) for n in range(count)]


def packed(text):
    return build.manifest(
        "trimtab.dev/v1", "Render", "app", spec={"packedResources": base64.b64encode(text).decode()}
    )


def test_a_small_render_is_stored_as_it_was_written():
    assert admit_render(build_render("app", boards(6))).object["spec"].keys() == {
        "resources",
        "normalized",
        "digest",
    }


@pytest.mark.parametrize(
    ("render", "count"), [(build_render("app", boards(32)), 32), (build.render("app", boards(11)), 11)]
)
def test_a_large_render_reads_back_whole(render, count):
    admitted = admit_render(render).object
    assert size_of(admitted) < ETCD_LIMIT
    assert admitted["spec"].items() >= render["spec"].items()
    assert [item.manifest for item in parse_render(admitted).items.values()] == boards(count)


def test_a_packed_render_is_admitted_again_as_it_is():
    admitted = admit_render(render := build_render("app", boards(9))).object
    assert admit_render(render, admitted).object == admitted


def test_forms_that_were_tampered_with_are_not_believed():
    admitted = admit_render(build_render("app", boards(9))).object
    assert not is_admitted(admitted | {"spec": admitted["spec"] | {"packedNormalized": "AAAA"}})


@pytest.mark.parametrize(
    ("render", "cause"),
    [
        (packed(lzma.compress(b" " * (20 * MAX_MANIFEST_BYTES), preset=0)), "unpacks to over 5 MiB"),
        (packed(b"not xz"), "is not JSON, packed with xz"),
        (packed(lzma.compress(b"[]")[:-9]), "is not JSON, packed with xz"),
        (packed(lzma.compress(b"{}")), "must be a list"),
        (packed(b"") | {"spec": {"packedResources": "", "resources": [build.config_map()]}}, "has both"),
    ],
)
def test_a_bad_packing_is_refused_with_its_cause(render, cause):
    with pytest.raises(InvalidInput, match=cause):
        admit_render(render)


def test_manifests_that_do_not_shrink_are_refused():
    noise = [build.config_map(f"c{n}", {"k": random.Random(n).randbytes(300_000).hex()}) for n in range(3)]
    with pytest.raises(InvalidInput, match="too large"):
        admit_render(build_render("app", noise))


def test_a_render_holds_no_copy_of_the_last_release():
    def version(value):
        return [build.config_map("first"), annotated(build.config_map("later", {"k": value}), wave="1")]

    assert "earlier" not in json.dumps(stored(version("new"), over=stored(version("earlier"))))


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (annotated(build.config_map(), wave="first"), "trimtab.dev/wave is 'first'"),
        (annotated(build.config_map(), wave="1.5"), "whole number"),
        (annotated(build.config_map(), generate="password"), "only on a Secret"),
        (annotated(build.secret(), generate="key"), "has a value for key"),
        (annotated(build.secret(), generate="a, b"), "line 1 is no key"),
        (annotated(build.secret(), generate=" "), "names 0 keys"),
        (annotated(build.secret(), report="data.key"), "not allowed on a Secret"),
        (annotated(build.config_map(), **{"ready-when": "status.phase"}), "PATH=VALUE"),
    ],
)
def test_a_bad_annotation_is_refused_with_its_cause(manifest, cause):
    with pytest.raises(InvalidInput, match=cause):
        stored([manifest])
