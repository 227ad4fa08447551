"""The planner through 100,000 seeded steps, in which nothing may be deleted or restarted unasked."""

import random
from datetime import timedelta

import pytest

from tests.controller.actions import annotated
from tests.shared.render.kit import NOW
from tests.shared.render.model import INVALID, World
from tests.support import build
from trimtab import names
from trimtab.fields.objects import annotations_of, clone, key_of
from trimtab.fields.times import format_time

SEEDS, STEPS = 20, 5000


class Authors:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)

    def act(self):
        edits = [self.add, self.add, self.drop, self.drop, self.edit, self.rename, self.mistype, self.share]
        edits += [self.keep, self.choose_policy, self.restart, self.pause, self.suspend, self.mend, self.mend]
        others = [
            self.restore,
            self.toggle_rights,
            self.restart_controller,
            self.wish,
            self.plant,
            self.delete,
        ]
        app, action = self.random.choice(self.world.apps), self.random.choice(edits + others)
        before = dict(app.resources)
        action(app)
        if action in edits:
            self.world.write(app, before)

    def some(self, app):
        return self.random.choice(sorted(app.resources)) if app.resources else None

    def annotate(self, app, **annotations):
        if name := self.some(app):
            app.resources[name] = annotated(app.resources[name], **annotations)

    def add(self, app):
        name = self.random.choice(["one", "two", "three", f"web-{app.name}"])
        if name not in app.resources:
            made = build.deployment(name) if name.startswith("web") else build.config_map(name)
            app.resources[name] = annotated(made, shared="true") if name == "one" else made

    def drop(self, app):
        app.resources.pop(self.some(app), None)

    def edit(self, app):
        if name := self.some(app):
            manifest = app.resources[name] = clone(app.resources[name])
            if "data" in manifest:
                manifest["data"]["key"] = str(next(self.world.serial))
            else:
                manifest["spec"]["template"]["spec"]["containers"][0]["image"] = (
                    f"app:{next(self.world.serial)}"
                )

    def rename(self, app):
        self.drop(app)
        name = self.random.choice([INVALID, f"renamed-{app.name}"])
        app.resources.setdefault(name, build.config_map(name))

    def mistype(self, app):
        if name := self.some(app):
            app.resources[name] = app.resources[name] | {"apiVersion": "app/v1"}

    def share(self, app):
        if (name := self.some(app)) and not name.startswith("web"):
            app.resources[name] = annotated(app.resources[name], shared="true")

    def keep(self, app):
        self.annotate(app, prune=self.random.choice(["false", "true", "true"]))

    def choose_policy(self, app):
        choices = {"update": ["InPlace", "CreateOnly", "RecreateIfImmutable"], "wave": ["0", "1"]}
        name = self.random.choice(sorted(choices))
        self.annotate(app, **{name: self.random.choice(choices[name])})

    def restart(self, app):
        app.annotations[names.RESTARTED_AT] = format_time(NOW + timedelta(seconds=next(self.world.serial)))
        self.world.ledger.rollouts_asked[f"web-{app.name}"] += 1

    def pause(self, app):
        app.annotations[names.PAUSE_UNTIL] = "2099-01-01T00:00:00Z"

    def suspend(self, app):
        app.suspended = True

    def mend(self, app):
        app.annotations.pop(names.PAUSE_UNTIL, None)
        app.resources.pop(INVALID, None)
        app.suspended, app.has_rights = False, True
        for name, manifest in app.resources.items():
            app.resources[name] = manifest | {"apiVersion": "v1" if "data" in manifest else "apps/v1"}

    def restore(self, app):
        self.world.restore(app)

    def toggle_rights(self, app):
        app.has_rights = not app.has_rights
        app.pending |= app.results.keys()

    def restart_controller(self, app):
        for each in self.world.apps:
            each.results, each.render = {}, None
            self.world.observe(each)

    def wish(self, app):
        if live := self.world.objects.get(self.some(app)):
            key = self.random.choice([names.PRUNE, "trimtab.dev/prun"])
            self.world.ledger.wishes.add(live["metadata"]["uid"])
            self.world.put(
                live | {"metadata": live["metadata"] | {"annotations": annotations_of(live) | {key: "false"}}}
            )

    def plant(self, app):
        """An object with this Render's mark turns up, as from an old export."""
        marks = {"labels": {names.MANAGED: "true"}, "annotations": {names.RENDER: f"shop/{app.name}"}}
        self.world.put(build.config_map("planted", namespace="shop", **marks))

    def delete(self, app):
        if live := self.world.objects.pop(
            self.random.choice(["one", "two", "three", f"web-{app.name}"]), None
        ):
            self.world.touch([key_of(live)])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_nothing_is_deleted_or_restarted_unasked(seed):
    world = World("a", "b")
    authors = Authors(world, seed)
    for _ in range(STEPS):
        if authors.random.random() < 0.2:
            authors.act()
        else:
            world.turn(authors.random.choice(world.apps))
    assert world.ledger.seen["deletes"] and world.ledger.seen["restarts"], (
        "the run never came close to either"
    )
