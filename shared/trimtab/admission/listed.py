"""A workload that a Render lists, as a proposal for its pod template."""

from trimtab import names
from trimtab.admission.config_digest import Digests, Freshness, Scope, used_by
from trimtab.admission.context import SITE_DEFAULTS, STAMPS, Admission
from trimtab.admission.items import Contents, ListedResource, key_in
from trimtab.admission.pod_template import TemplateState, settle
from trimtab.admission.site import templates as site
from trimtab.admission.workload import COUNTERS
from trimtab.admission.workloads import DIGESTS, differs_beyond_stamps, replaced, template_of, template_path
from trimtab.child.marks import holder_of
from trimtab.child.policy import is_create_only
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, annotations_of, dig
from trimtab.fields.times import newest
from trimtab.kinds import kind_of
from trimtab.kinds.sources import Source, sources_of
from trimtab.kinds.stamps import Stamps, annotated, stamped
from trimtab.normal import normalize

# An export of a live workload brings these along. They are not its author's to enforce.
_NOT_THE_AUTHORS = dict.fromkeys((*COUNTERS, *DIGESTS, names.CONFIG_IN_RENDER, names.APPLIED_DEFAULTS))


class ListedWorkload:
    def __init__(
        self,
        index: int,
        key: Key,
        contents: Contents,
        stored: Contents,
        admission: Admission,
        item: ListedResource | None = None,
    ) -> None:
        self.key, self.contents, self.stored_contents, self.admission = key, contents, stored, admission
        self.item, self.stored = item or contents.items[key], stored.items.get(key)
        self.table = admission.context.stamps
        self.fields = template_path(self.item.form)
        self.path: tuple[str | int, ...] = ("spec", "normalized", index, *self.fields)
        self.follows_config = self._follows_config(contents)
        self.renewed: Object | None = None
        self.restored: Stamps = {}

    def form(self, backup: Contents) -> Object:
        """`backup` holds the forms that a Render arrives with when it is restored."""
        if self.stored is None or template_of(self.stored.form) is None or self._is_adopted_now():
            self.stored = None
            before = self._running(backup.form(self.key))
        else:
            template = dig(self.stored.form, *self.fields)
            before = TemplateState(
                template, self.table.on(template), Digests.of(self.stored.form, names.CONFIG_DIGEST)
            )
        settled = settle(before, self)
        if before and settled.template is before.template:
            self.admission.step(
                SITE_DEFAULTS, self.path, "kept as they are: nothing that they depend on has changed"
            )
            return self._placed(self.item.form, settled, before)
        return self._placed(self._with_todays_defaults(), settled, before)

    # The questions of `Proposal`

    def is_edited(self) -> bool:
        """Judged with today's rules on both sides, so that a change of the rules is no edit."""
        if self.stored is None or self.item is self.stored:
            return False
        try:
            before = template_of(normalize(self.stored.manifest)) or {}
        except InvalidInput:
            return True
        return differs_beyond_stamps(dig(self.item.form, *self.fields), before, self.table)

    def stamps(self, *, rolls: bool) -> Stamps:
        """A stamp only ever moves forward, so removing a request for a restart restarts nothing."""
        stamps = self.table.on(template_of(self.stored.form)) if self.stored else dict(self.restored)
        earlier = self.table.on(template_of(self.stored.manifest)) if self.stored else {}
        asked = [
            it for it in self.table.on(template_of(self.item.manifest)).items() if earlier.get(it[0]) != it[1]
        ]
        if not kind_of(self.item.form).runs_once:
            # A restart of the Render from before it had this workload, or before a restore, was not meant for it.
            of_render, before = (
                it.annotation(names.RESTARTED_AT) for it in (self.contents, self.stored_contents)
            )
            is_new = bool(self.stored_contents.render) and of_render != before
            if self.stored and (
                is_create_only(self.item.form) or names.IGNORE in annotations_of(self.item.form)
            ):
                rolls = False  # the edit may never be written, and the stamp alone would restart the pods
            of_item = annotations_of(self.item.manifest).get(names.RESTARTED_AT)
            asked += [(names.RESTARTED_AT, it) for it in (of_item, (rolls or is_new) and of_render) if it]
        for name, value in asked:
            stamps[name] = newest(stamps.get(name), value) or value
        return stamps

    def freshness(self, stored: TemplateState) -> Freshness:
        scope = self._scope(stored.template)
        if self.stored is None:
            is_running = self.admission.context.objects.get(self.key) is not None
            if (
                scope
                and is_running
                and any(self._differs_from_live(source, scope.key) for source in scope.sources)
            ):
                return Freshness.CHANGED
            return Freshness.FRESH if stored.digests.running else Freshness.UNRECORDED
        covers_as_before = _names(scope) == annotations_of(self.stored.form).get(names.CONFIG_IN_RENDER)
        if scope and self._follows_config(self.stored_contents) and (current := self.digest(stored.template)):
            if covers_as_before and scope.covers(stored.digests.running):
                return scope.freshness(stored.digests.running, current)
            # The digests cannot be compared, but both versions of the Render are at hand.
            if any(self._has_changed(source, scope.key) for source in scope.sources):
                return Freshness.CHANGED
        return Freshness.FRESH if covers_as_before else Freshness.UNRECORDED

    def with_todays_defaults(self) -> Object:
        template: Object = dig(self._with_todays_defaults(), *self.fields)
        return template

    def digest(self, template: Object) -> str | None:
        scope = self._scope(template)
        return scope.digest(lambda config: self.contents.fingerprint(config, scope.key)) if scope else None

    # A workload that is new to the Render

    def _running(self, backup: Object | None) -> TemplateState | None:
        """It may be running already: adopted, or left behind by an earlier Render of this name."""
        form = self._with_todays_defaults()
        could_roll = (
            form is not self.item.form
            or self._scope(dig(form, *self.fields))
            or self.contents.annotation(names.RESTARTED_AT)
        )
        live = self._live() if could_roll or backup or self.contents.adopts else None
        if live is None and (
            self.key in self.admission.context.objects or not (backup or self.contents.adopts)
        ):
            return None
        # Where it cannot be read, the form that a backup brings is the best evidence of what runs.
        running = template_of(live or backup)
        as_it_runs = running and site.with_defaults_of(
            running, dig(self._without_site_defaults(), *self.fields)
        )
        template, digests = as_it_runs or dig(form, *self.fields), Digests()
        if live is None and as_it_runs:
            self.restored, digests = self.table.on(running), Digests.of(backup, names.CONFIG_DIGEST)
        return TemplateState(template, self.stamps(rolls=False), digests)

    def _is_adopted_now(self) -> bool:
        """It was listed before `spec.adopt` was set, so its stored form has never been written."""
        if not self.contents.adopts or self.stored_contents.adopts:
            return False
        live = self._live()
        return live is not None and holder_of(live) != "{}/{}".format(*self.contents.place)

    def _live(self) -> Object | None:
        is_near = self.key.namespace == self.contents.place[0]
        return self.admission.read(self.key) if is_near else None

    # Site defaults

    def _without_site_defaults(self) -> Object:
        is_stored = self.item is self.stored_contents.items.get(self.key)
        return normalize(self.item.manifest, namespace=self.key.namespace) if is_stored else self.item.form

    def _with_todays_defaults(self) -> Object:
        if self.renewed is None:
            form = self._without_site_defaults()
            listed = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.key.namespace}}
            selected = site.selecting(
                form, self.admission, self.contents.form(key_in(self.contents.render, listed))
            )
            template = dig(form, *self.fields)
            filled = site.fill(template, form, selected, self.admission, self.path, self._service_account)
            # Once more, because an API default can depend on a site default, as a Job's labels do.
            self.renewed = form if filled is template else normalize(replaced(form, self.fields, filled))
        return self.renewed

    def _service_account(self, key: Key) -> Object | None:
        """One that the Render lists may not be written yet. The live one may have gained pull secrets from others."""
        live, listed = self.admission.read(key), self.contents.form(key)
        if listed is None:
            return live
        return {
            "imagePullSecrets": [it for each in (listed, live) for it in dig(each, "imagePullSecrets") or ()]
        }

    # Config inside the Render

    def _opt_in(self, contents: Contents) -> str | None:
        own = annotations_of(contents.items[self.key].manifest).get(names.RESTART_ON_CHANGE)
        return own or (
            None if kind_of(self.item.form).runs_once else contents.annotation(names.RESTART_ON_CHANGE)
        )

    def _follows_config(self, contents: Contents) -> bool:
        return self._opt_in(contents) == "true" and not kind_of(self.item.form).runs_once

    def _scope(self, template: Object) -> Scope | None:
        sources = sources_of(template, self.key.namespace) if self.follows_config else ()
        inside = [source for source in sources if self.contents.decides(source.object)]
        holder = (names.RENDER_KIND, *self.contents.place, self.key)
        return Scope(holder, inside, self.admission.context.key) if inside else None

    def _has_changed(self, source: Source, key: bytes) -> bool:
        """Whether this write changes what the pods read from one ConfigMap or Secret."""
        earlier, config = self.stored_contents, source.object
        if earlier.decides(config) and (before := earlier.fingerprint(config, key)):
            return used_by(source, before) != used_by(source, self.contents.fingerprint(config, key))
        if config not in earlier.items and not self.contents.adopts:
            # It is new to the cluster. Unless it is optional, no pod has started without it.
            return source.optional and bool(used_by(source, self.contents.fingerprint(config, key)))
        return self._differs_from_live(source, key)

    def _differs_from_live(self, source: Source, key: bytes) -> bool:
        """For config that the Render takes over.

        Only the Render's own namespace is read: elsewhere, the answer would let its author test a guess at a Secret.
        """
        if source.object.namespace != self.contents.place[0] or not self.admission.knows(source.object):
            return False
        before = used_by(source, self.admission.read(source.object))
        after = used_by(source, self.contents.fingerprint(source.object, key))
        return None not in (before, after) and before != after

    def _placed(self, form: Object, settled: TemplateState, before: TemplateState | None) -> Object:
        template, stamps, digests = settled
        annotations = (*self.path, "metadata", "annotations")
        if stamps.get(names.RESTARTED_AT) != (before and before.stamps.get(names.RESTARTED_AT)):
            self.admission.step(STAMPS, (*annotations, names.RESTARTED_AT), "stamps the restart")
        if digests.stamp != (before and before.digests.stamp):
            self.admission.step(
                STAMPS, (*annotations, names.CONFIG_DIGEST), "stamps its config in the Render"
            )
        template = stamped(template, {**stamps, **dict.fromkeys(DIGESTS), names.CONFIG_DIGEST: digests.stamp})
        config = _names(self._scope(template))
        marks = {
            names.RESTART_ON_CHANGE: self._opt_in(self.contents),
            names.CONFIG_IN_RENDER: config,
            names.CONFIG_DIGEST: config and digests.waiting,
        }
        return annotated(replaced(form, self.fields, template), _NOT_THE_AUTHORS | marks)


def _names(scope: Scope | None) -> str | None:
    return ",".join(dict.fromkeys(str(source.object) for source in scope.sources)) if scope else None
