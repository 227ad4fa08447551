"""Seeded histories of one child, with its author, a person and two programs all writing, on a real server.

After every pass the object must hold the author's latest values and what others may keep, and nothing else.
"""

import random
from dataclasses import dataclass
from itertools import count

import pytest

from tests.support import build
from trimtab import names
from trimtab.fields.objects import clone, ensure
from trimtab.fields.paths import value_at

STEPS = 25
PERSON, PROGRAM, IGNORED = "kubectl-edit", "provider", "rollouts"


@dataclass
class Shape:
    """One map or list of a kind, as entries that have a key and a value."""

    manifest: object
    path: tuple
    item: object = None
    """Makes a list's item, whose first field is the key and whose second is the value. None for a map."""
    guarded: bool = False
    takes_ids: bool = False

    def read(self, obj):
        """By key, the value and the id that a program may have put beside it."""
        found = value_at(obj, *self.path)
        if not self.item:
            return {key: (value, None) for key, value in (found or {}).items()}
        key, value = list(self.item("", ""))[:2]
        entries = {_text(item[key]): (_text(item[value]), item.get("id")) for item in found or ()}
        assert len(entries) == len(found or ())
        return entries

    def write(self, obj, entries):
        *way, last = self.path
        holder = value_at(obj, *way) if 0 in way else ensure(obj, *way)
        if self.item:
            holder[last] = [self.item(k, v) | ({"id": id} if id else {}) for k, (v, id) in entries.items()]
        else:
            holder[last] = {key: value for key, (value, _) in entries.items()}
        if not entries:
            del holder[last]
        return obj


def _text(value):
    return value[0] if isinstance(value, list) else value


def shapes(widget):
    role = build.manifest("rbac.authorization.k8s.io/v1", "Role", "role")
    env = ("spec", "template", "spec", "containers", 0, "env")
    return {
        "ConfigMap": Shape(build.config_map(), ("data",)),
        "Secret": Shape(build.secret(data={}), ("data",)),
        "Service selector": Shape(build.service(), ("spec", "selector")),
        "Deployment env": Shape(
            build.deployment(spec={"paused": True}), env, lambda k, v: {"name": k, "value": v}, guarded=True
        ),
        "Role rules": Shape(
            role,
            ("rules",),
            lambda k, v: {"resources": [k], "verbs": [v], "apiGroups": [k]},
            guarded=True,
        ),
        "custom map": Shape(widget({"size": 1}), ("spec", "settings")),
        "custom named list": Shape(
            widget({"size": 1}), ("spec", "rules"), lambda k, v: {"name": k, "value": v}, takes_ids=True
        ),
        "custom nameless list": Shape(
            widget({"size": 1}), ("spec", "rules"), lambda k, v: {"host": k, "weight": v}, takes_ids=True
        ),
    }


class History:
    def __init__(self, keeper, shape, seed, policy):
        self.keeper, self.shape, self.random, self.policy = (
            keeper,
            shape,
            random.Random(f"{shape.path}{seed}"),
            policy,
        )
        self.words = (f"w{number:03}" for number in count())  # valid as a key, a label and base64
        self.authored = {next(self.words): next(self.words) for _ in range(2)}
        self.added, self.ids, self.overridden = {}, {}, {}
        self.program_may_add = policy == "Keep" or (policy is None and not shape.guarded)

    def manifest(self):
        manifest = self.shape.write(
            clone(self.shape.manifest), {k: (v, None) for k, v in self.authored.items()}
        )
        policy = {names.ADDED_FIELDS: self.policy} if self.policy else {}
        manifest["metadata"]["annotations"] = {names.IGNORE: f"manager:{IGNORED}", **policy}
        return manifest

    def expected(self):
        values = self.authored | self.overridden | self.added
        return {key: (value, self.ids.get(key)) for key, value in values.items()}

    def edit(self, manager, change):
        def edited(live):
            change(entries := self.shape.read(live))
            self.shape.write(live, entries)

        self.keeper.api.edit(self.keeper.child.form, edited, manager=manager)

    def some_key(self):
        return self.random.choice(list(self.authored))

    def author_adds(self):
        entries = list(self.authored.items())
        if len(entries) < 5:
            entries.insert(self.random.randint(0, len(entries)), (next(self.words), next(self.words)))
        self.authored = dict(entries)

    def author_changes(self):
        self.authored[key := self.some_key()] = next(self.words)
        self.overridden.pop(key, None)

    def author_removes(self):
        if len(self.authored) > 1:
            key = self.some_key()
            for entries in (self.authored, self.ids, self.overridden):
                entries.pop(key, None)

    def author_reorders(self):
        self.authored = dict(self.random.sample(list(self.authored.items()), len(self.authored)))

    def adds(self, manager, stays):
        key, value = next(self.words), next(self.words)
        self.edit(manager, lambda entries: entries.update({key: (value, None)}))
        if stays:
            self.added[key] = value

    def changes(self, manager):
        key, value = self.some_key(), next(self.words)
        self.edit(manager, lambda entries: entries.update({key: (value, entries[key][1])}))
        self.overridden.pop(key, None)
        if manager == IGNORED:
            self.overridden[key] = value

    def person_adds(self):
        is_secret = self.manifest()["kind"] == "Secret"
        self.adds(PERSON, self.policy == "Keep" or (is_secret and self.policy is None))

    def person_changes(self):
        self.changes(PERSON)

    def person_removes(self):
        key = self.some_key()
        self.edit(PERSON, lambda entries: entries.pop(key))
        self.ids.pop(key, None)
        self.overridden.pop(key, None)

    def program_adds(self):
        self.adds(PROGRAM, self.program_may_add)

    def program_changes(self):
        self.changes(PROGRAM)

    def program_resolves(self):
        if self.shape.takes_ids:
            key, id = self.some_key(), next(self.words)
            self.edit(PROGRAM, lambda entries: entries.update({key: (entries[key][0], id)}))
            if self.program_may_add:
                self.ids[key] = id

    def ignored_manager_changes(self):
        self.changes(IGNORED)

    def program_adds_unseen_while_the_author_changes(self):
        self.program_adds()
        self.author_changes()


MOVES = [name for name in vars(History) if name.startswith(("author_", "person_", "program_", "ignored_"))]


@pytest.mark.parametrize(("seed", "policy"), [(1, None), (3, "Keep"), (4, "Remove")])
@pytest.mark.parametrize("name", shapes(lambda spec: {}))
def test_a_child_holds_exactly_what_the_model_allows(keeper, widget, name, seed, policy):
    shape = shapes(widget)[name]
    history, moves = History(keeper, shape, seed, policy), []
    keeper.keep(history.manifest())
    for _ in range(STEPS):
        moves.append(history.random.choice(MOVES))
        getattr(history, moves[-1])()

        found = shape.read(keeper.keep(history.manifest()))

        assert found == history.expected(), moves
        assert not shape.item or [key for key in found if key in history.authored] == list(history.authored)
        assert keeper.writes + keeper.dry_runs <= 1, moves
        keeper.assert_at_rest()
