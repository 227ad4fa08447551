import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.errors import InvalidInput
from trimtab.manifests import limits, parse, parse_located, to_json

HEAD = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
JSON_HEAD = '{"apiVersion": "v1", "kind": "Secret", "a": '


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (f"{HEAD}---\n{HEAD}a: b: hunter2\n", "app.yaml:8: not valid YAML: mapping values"),
        (f"{HEAD}a: 'hunter2\nb: 1\n", "that starts on line 4"),
        (f"{HEAD}a: *hunter2\n", "app.yaml:4: an alias needs"),
        (f"{HEAD}a: !!int hunter2\n", "app.yaml:4: not a valid !!int"),
        (f"{HEAD}a: {{{{ hunter2 }}}}\n", "app.yaml:4: a key must be text"),
        (f"{HEAD}a: é\nb: hunter2\x1b\n", "app.yaml:5: a control character"),
        (f"{HEAD}a: hunter2é\n".encode("latin-1"), "app.yaml:4: not valid UTF-8"),
        (f"{HEAD}a: hunter2\ud800\n", "app.yaml:4: not valid UTF-8"),
        (b"\xef\xbb\xbf" + f"{HEAD}é: hunter2\n".encode("latin-1"), "app.yaml:4: not valid UTF-8"),
        (f"{HEAD}a: hunter2\n".encode("utf-16")[:-1], "app.yaml:4: not valid UTF-16"),
        (f"{HEAD}---\n# why\nhunter2\n", "app.yaml:6: this document is not a manifest"),
        (f"{HEAD}---\napiVersion: v1\n", "app.yaml:5: this document has no kind"),
        (
            "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: A}\n- {kind: B}\n",
            ":5: items[1] has no api",
        ),
        (f'{JSON_HEAD}1}}\n{JSON_HEAD}\n"hunter2" 1}}', "app.yaml:3: not valid JSON at column 11"),
        (f'{JSON_HEAD}["NaN", 1.5,\n NaN]}}', "app.yaml:2: JSON cannot carry this number"),
        (f"{HEAD}a:\n\tb: hunter2\n", "app.yaml:5: this line is indented with a tab"),
        (f"{HEAD}a:\xa0hunter2\nb: 1\n", "app.yaml:4: a no-break space"),
        (f"```yaml\n{HEAD}```\n", "app.yaml:1: this is a Markdown fence"),
        (f"// hunter2\n{JSON_HEAD}1}}", "JSON has no comments"),
        (f"{JSON_HEAD}{'9' * 5000}}}", "app.yaml:1: JSON cannot carry this number"),
        (f'{JSON_HEAD}"hunter2\\ud800"}}', "app.yaml:1: this object holds a \\u escape"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_an_error_names_file_line_and_cause_and_quotes_nothing(data, expected):
    with pytest.raises(InvalidInput) as refusal:
        parse(data, "app.yaml")
    assert expected in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_an_encoding_that_kubectl_does_not_know_gives_the_same_text(encoding):
    text = f"{HEAD}a: é\n"
    assert parse(text.encode(encoding)) == parse(text)


def test_each_manifest_knows_its_line():
    data = f"# one\n{HEAD}---\napiVersion: v1\nkind: RoleList\nitems:\n- metadata: {{name: a}}\n- metadata: {{}}\n"
    assert [place for _, place in parse_located(data, "f")] == ["f:2", "f:9", "f:10"]


def test_an_alias_is_a_copy():
    (obj,) = parse(HEAD + "a: &a {x: []}\nb: *a\nc: {<<: *a}\n")
    obj["a"]["x"].append(1)
    assert obj["b"] == obj["c"] == {"x": []}


def nested(depth):
    return "[" * (depth - 1) + "]" * (depth - 1)


@pytest.mark.parametrize("template", [HEAD + "a: %s", JSON_HEAD + "%s}"], ids=["yaml", "json"])
def test_nesting_is_allowed_up_to_the_limit(template):
    assert json.loads(to_json(parse(template % nested(limits.MAX_DEPTH))))
    with pytest.raises(InvalidInput, match="nested more than 100"):
        parse(template % nested(limits.MAX_DEPTH + 1))


def doubling(first, step):
    return f"{HEAD}a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {step.replace('*', f'*a{n}')}\n" for n in range(200)
    )


EXCESSES = {
    "size": (lambda: HEAD + "#" * limits.MAX_BYTES, "larger than 32 MiB"),
    "yaml nesting": (lambda: HEAD + "a: " + "[" * 1_000_000, "nested more than"),
    "block nesting": (lambda: "- " * 1_000_000, "nested more than"),
    "json nesting": (lambda: '{"a":' * 1_000_000, "nested more than"),
    "nesting by alias": (lambda: doubling("x", "[*]"), "nested more than"),
    "aliases of aliases": (lambda: doubling("[]", "[*, *, *, *, *, *, *, *, *]"), "aliases expand"),
    "merges of merges": (lambda: doubling("{a: 1}", "{<<: [*, *]}"), "aliases expand"),
    "aliases of long text": (
        lambda: f"{HEAD}a: &a {'x' * 100_000}\nb: [{'*a,' * 100_000}]",
        "aliases expand",
    ),
    "aliases across documents": (
        lambda: f"{HEAD}a: &a {'x' * 9999}\nb: [{'*a,' * 99}]\n---\n" * 999,
        "aliases expand",
    ),
    "json values": (lambda: JSON_HEAD + "[" + "{}," * 10_000_000, "more than 500,000 values"),
    "yaml values": (lambda: HEAD + "a: [" + "{}," * 10_000_000, "more than 500,000 values"),
}
CAPPED = """
import resource, sys
from trimtab.manifests import parse
resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
parse(sys.stdin.buffer.read())
"""


@pytest.mark.parametrize(("make", "expected"), EXCESSES.values(), ids=EXCESSES)
def test_an_excess_is_refused_under_a_memory_cap(make, expected):
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], input=make(), capture_output=True, text=True, timeout=120
    )
    last_line = done.stderr.splitlines()[-1]
    assert last_line.startswith("trimtab.errors.InvalidInput: <input>:")
    assert expected in last_line


PIECES = [
    HEAD,
    JSON_HEAD,
    "---\n",
    "...\n",
    "\n",
    "  ",
    "- ",
    "a: ",
    "? ",
    "&a ",
    "*a ",
    "<<: ",
    "|\n",
    "items: ",
]
PIECES += [
    *"{}[],\"'\\#%\t\r\ufeff",
    "!!binary ",
    "!!float ",
    "1e999",
    ".nan",
    "0x",
    "1.5: ",
    "\\ud800",
    "%YAML 1.1\n",
]


@settings(max_examples=500, deadline=None, derandomize=True, database=None)
@given(st.binary() | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_input_gives_manifests_or_a_refusal(data):
    try:
        objects = parse(data)
    except InvalidInput as refusal:
        assert str(refusal).startswith("<input>:")
    else:
        assert json.loads(to_json(objects)) == objects
