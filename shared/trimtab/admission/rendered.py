"""A workload inside a Render: its site defaults and stamps.

Its stored pod template stands until its author changes it, a restart is asked for, or config that it uses
changes. So neither new site defaults nor a release with other API defaults restart anything.
"""

from trimtab import names
from trimtab.admission import site
from trimtab.admission.config import Digests, Scope, used_by
from trimtab.admission.context import SITE_DEFAULTS, STAMPS, Admission
from trimtab.admission.items import Listing, key_in
from trimtab.admission.stamps import Stamps, newest, stamps_of
from trimtab.admission.templates import annotated, replaced, way_to_template
from trimtab.admission.workloads import COUNTERS
from trimtab.child.marks import holder_of
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, annotations_of, dig
from trimtab.kinds import kind_of
from trimtab.kinds.sources import Source, sources_of
from trimtab.normal import normalize

# An export of a live workload brings these along. They are not its author's to enforce.
_NOT_THE_AUTHORS = dict.fromkeys(
    (*COUNTERS, names.CONFIG_DIGEST, names.EXTERNAL_CONFIG_DIGEST, names.CONFIG_IN_RENDER)
)


class RenderedWorkload:
    def __init__(self, index: int, key: Key, listing: Listing, stored: Listing, admission: Admission) -> None:
        self.key, self.listing, self.stored_listing, self.admission = key, listing, stored, admission
        self.item, self.stored = listing.items[key], stored.items.get(key)
        self.way = way_to_template(self.item.form)
        self.path: tuple[str | int, ...] = ("spec", "normalized", index, *self.way)
        self.adopts = bool(dig(listing.render, "spec", "adopt"))
        self.follows_config = self._follows_config(listing)

    def form(self) -> Object:
        if self.stored is None or dig(self.stored.form, *self.way) is None or self._is_adopted_now():
            return self._first_form()
        template = dig(self.stored.form, *self.way)
        stamps = self._stamps(template, rolls=False)
        digests = Digests.of(self.stored.form, names.CONFIG_DIGEST)
        if stamps != stamps_of(template) or self._is_edited(self.stored.manifest):
            form, stamps = self._with_todays_defaults(), self._stamps(template, rolls=True)
            return self._stamped(form, stamps, digests.rolling(self._digest(form)))

        form = replaced(self.item.form, self.way, template)
        if self._config_has_changed(form, digests):
            form, stamps = self._with_todays_defaults(), self._stamps(template, rolls=True)
            return self._stamped(form, stamps, digests.restarting(self._digest(form)))
        self.admission.step(
            SITE_DEFAULTS, self.path, "kept as stored: nothing that it depends on has changed"
        )
        if not self._covers_as_before(form):
            digests = digests.noting(self._digest(form))
        return self._stamped(form, stamps, digests)

    def _first_form(self) -> Object:
        """The workload may be running already: adopted, or left behind by an earlier Render of this name."""
        form = self._with_todays_defaults()
        may_exist = self.adopts or form is not self.item.form or self._scope(form) is not None
        live = self._live() if may_exist else None
        plain = self._without_site_defaults()
        if (as_live := site.as_in(dig(live, *self.way), dig(plain, *self.way))) is not None:
            form = replaced(plain, self.way, as_live)
            self.admission.step(SITE_DEFAULTS, self.path, "kept as the running workload has them")

        # Never compared with the live digest: the answer would say whether a guess at a Secret is right.
        is_new = live is None and (self.key in self.admission.context.objects or not self.adopts)
        stamps, current = self._stamps(None, rolls=is_new), self._digest(form)
        return self._stamped(form, stamps, Digests(current) if is_new else Digests(waiting=current))

    def _is_adopted_now(self) -> bool:
        """It was listed before `spec.adopt` was set, so its stored form has never been written."""
        if not self.adopts or dig(self.stored_listing.render, "spec", "adopt"):
            return False
        live, render = self._live(), self.listing.render["metadata"]
        return live is not None and holder_of(live) != f"{render.get('namespace')}/{render.get('name')}"

    def _live(self) -> Object | None:
        is_near = self.key.namespace == dig(self.listing.render, "metadata", "namespace")
        return self.admission.read(self.key) if is_near else None

    def _is_edited(self, stored_manifest: Object) -> bool:
        """Judged with today's rules on both sides, so that a change of the rules is no edit."""
        if self.item is self.stored:
            return False
        try:
            before = dig(normalize(stored_manifest), *self.way) or {}
        except InvalidInput:
            return True
        return site.differs_beyond_stamps(dig(self.item.form, *self.way), before)

    def _without_site_defaults(self) -> Object:
        is_stored = self.item is self.stored
        return normalize(self.item.manifest, namespace=self.key.namespace) if is_stored else self.item.form

    def _with_todays_defaults(self) -> Object:
        form = self._without_site_defaults()
        listed = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.key.namespace}}
        namespace = self.listing.form(key_in(self.listing.render, listed))
        template = dig(form, *self.way)
        selected = site.selecting(form, self.admission, namespace)
        filled = site.fill(template, form, selected, self.admission, self.path)
        # Once more, because an API default can depend on a site default, as a Job's labels do.
        return form if filled is template else normalize(replaced(form, self.way, filled))

    def _stamps(self, stored: Object | None, *, rolls: bool) -> Stamps:
        """A stamp only ever moves forward, so removing a request for a restart restarts nothing."""
        stamps, own = stamps_of(stored), stamps_of(dig(self.item.manifest, *self.way))
        for name in names.RESTART_STAMPS:
            stamps[name] = newest(stamps[name], own[name])
        if kind_of(self.item.form).runs_once:
            return stamps
        of_item, of_render, earlier = (
            annotations_of(asker).get(names.RESTARTED_AT)
            for asker in (self.item.manifest, self.listing.render, self.stored_listing.render)
        )
        # A restart of the Render from before it adopted this workload was not meant for it.
        for asked in (of_item, of_render if rolls or of_render != earlier else None):
            stamps[names.RESTARTED_AT] = newest(stamps[names.RESTARTED_AT], asked)
        return stamps

    def _follows_config(self, listing: Listing) -> bool:
        item = listing.items.get(self.key)
        if item is None or kind_of(item.form).runs_once:
            return False
        of_render = annotations_of(listing.render).get(names.RESTART_ON_CHANGE)
        return (annotations_of(item.manifest).get(names.RESTART_ON_CHANGE) or of_render) == "true"

    def _scope(self, form: Object) -> Scope | None:
        sources = sources_of(dig(form, *self.way), self.key.namespace) if self.follows_config else ()
        inside = [source for source in sources if self.listing.decides(source.object)]
        render = [dig(self.listing.render, "metadata", field) for field in ("namespace", "name")]
        holder = (names.RENDER_KIND, *render, self.key)
        return Scope(holder, inside, self.admission.context.key) if inside else None

    def _digest(self, form: Object) -> str | None:
        scope = self._scope(form)
        return scope.digest(lambda config: self.listing.fingerprint(config, scope.key)) if scope else None

    def _config_names(self, form: Object) -> str | None:
        scope = self._scope(form)
        return ",".join(dict.fromkeys(str(source.object) for source in scope.sources)) if scope else None

    def _covers_as_before(self, form: Object) -> bool:
        before = annotations_of(self.stored_listing.form(self.key)).get(names.CONFIG_IN_RENDER)
        return self._config_names(form) == before

    def _config_has_changed(self, form: Object, digests: Digests) -> bool:
        scope, current = self._scope(form), self._digest(form)
        if scope is None or current is None or not self._follows_config(self.stored_listing):
            return False
        if self._covers_as_before(form) and scope.covers(digests.running):
            return scope.has_changed(digests.running, current)
        # The digests cannot be compared, but both versions of the Render are at hand.
        return any(self._has_changed(source, scope.key) for source in scope.sources)

    def _has_changed(self, source: Source, key: bytes) -> bool:
        if not self.stored_listing.decides(source.object):
            # Config that only moves into the Render is no change. Config that is new to the cluster is one,
            # unless it is required: then no pod has started without it.
            is_new = source.object not in self.stored_listing.items and not self.adopts
            if not is_new or not source.optional:
                return False
        before, after = (each.fingerprint(source.object, key) for each in (self.stored_listing, self.listing))
        return used_by(source, before) != used_by(source, after)

    def _stamped(self, form: Object, stamps: Stamps, digests: Digests) -> Object:
        stamps = {**stamps, names.CONFIG_DIGEST: digests.stamp}
        before = stamps_of(dig(self.stored.form, *self.way) if self.stored else None)
        for name, reason in (
            (names.RESTARTED_AT, "the restart"),
            (names.CONFIG_DIGEST, "its config in the Render"),
        ):
            if stamps[name] != before[name]:
                self.admission.step(STAMPS, (*self.path, "metadata", "annotations", name), f"stamps {reason}")
        form = replaced(form, self.way, annotated(dig(form, *self.way), stamps))

        own = annotations_of(self.item.manifest).get(names.RESTART_ON_CHANGE)
        config = self._config_names(form)
        marks = {
            names.RESTART_ON_CHANGE: "true" if self.follows_config else own,
            names.CONFIG_IN_RENDER: config,
            names.CONFIG_DIGEST: config and digests.waiting,
        }
        return annotated(form, _NOT_THE_AUTHORS | marks)
