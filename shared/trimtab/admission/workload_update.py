"""One create or update of a workload, which answers the questions that the rule for pod templates asks."""

from functools import cached_property

from trimtab import names
from trimtab.admission import opt_in
from trimtab.admission.config_digest import Digests, Freshness, Scope, digest_name, scope_of
from trimtab.admission.context import SITE_DEFAULTS, STAMPS, Admission, PutBack
from trimtab.admission.pod_template import TemplateState, settle
from trimtab.admission.site import templates as site
from trimtab.admission.site.applied import Places, less, recorded
from trimtab.admission.site.authorship import AuthorsValues, applied_by_author, note_of
from trimtab.admission.workloads import DIGESTS, comparable_template, compare, replaced, stamps_of
from trimtab.admission.writers import RolloutCommand, edits_live_object, rollout_command_of
from trimtab.child.marks import is_child
from trimtab.fields.digests import digest
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.times import newest, parse_time
from trimtab.kinds.kind import Kind
from trimtab.kinds.restarting import restarts_by_variable
from trimtab.kinds.stamps import RESTART_VARIABLE, Stamps, annotated, stamped

_STAMPS_NAMED = 5


class WorkloadUpdate:
    """A `Proposal` for `settle`. It also puts the result back into the workload."""

    def __init__(
        self, new: Object, old: Object | None, kind: Kind, field_manager: str, admission: Admission
    ) -> None:
        self.new, self.old, self.kind = new, old, kind
        self.path = path = kind.template or ()
        self.field_manager, self.admission, self.context = field_manager, admission, admission.context
        self.template: Object = dig(new, *path)
        self.stored: Object | None = dig(old, *path)
        self.annotations, self.stored_annotations = annotations_of(new), annotations_of(old)
        self.is_child = is_child(new)
        self.digest_name = digest_name(new) if self.is_child else names.CONFIG_DIGEST
        self.by_default = opt_in.follows_by_default(new, self.context)
        self.compared = (self.template, self.stored or {})
        if kind.custom_plural:
            self.compared = (comparable_template(new), comparable_template(old))
        self.offered, self.stored_stamps, is_alike, self.has_same_spec = compare(
            *self.compared, self.context.stamps
        )
        self.is_alike = is_alike and self.stored is not None
        self.asked = self._asked_restart()
        self.command = self._command()
        self.rolls = False
        self.kept: dict[str, str | None] = {}

    def settled(self) -> Object:
        if self.command is RolloutCommand.UNDO or self._drops_a_stamp_on_purpose():
            return self._as_sent()
        self.merged = self._merged_stamps()
        stored = self._stored()
        settled = settle(stored, self)
        if self.old is None and self.digest_name in self.annotations:
            # It is an exported copy, and may adopt its original's pods. Another stamp would replace them.
            digests = Digests(self.offered.get(self.digest_name)).noting(settled.digests.running)
            settled = settled._replace(digests=digests)
        elif stored and not self.rolls and self._would_hide_a_change(stored, settled):
            settled = settled._replace(digests=settled.digests.outdated())
        keeps_defaults = not self.rolls and not self.is_alike
        if keeps_defaults:
            self.admission.step(
                SITE_DEFAULTS, self.path, "kept as filled in earlier: the template is unchanged"
            )
        workload = self._placed(settled)
        if self.digest_name not in self.annotations and self.digest_name in self.stored_annotations:
            self.kept.setdefault(self.digest_name, None)
        if (self.kept or keeps_defaults) and opt_in.gives_way(self.old or self.new, self.context):
            self.admission.put_back = PutBack(self.kept, keeps_defaults)
        elif (
            self.old is None and not self.is_child and names.SITE_DEFAULTS in annotations_of(settled.template)
        ):
            self.admission.put_back = PutBack({}, True)  # its writer may have deleted the last one over them
        return workload

    # The questions of `Proposal`

    def is_edited(self) -> bool:
        if self.is_alike:
            return False
        # A child's site defaults are settled in its Render. That cannot always see what it adopts, so the write
        # that adopts a workload is judged like anyone's.
        if self.stored is None or (self.is_child and self.old is not None and is_child(self.old)):
            return True
        return not site.differs_only_in_defaults(*self.compared, self.context.stamps)

    def stamps(self, *, rolls: bool) -> Stamps:
        if not self.asked:
            return self.merged
        # Only a new value asks. An old one that the template lacks was undone, or came while we were down.
        is_new = self.asked != self.stored_annotations.get(names.RESTARTED_AT)
        if is_new or (rolls and not opt_in.gives_way(self.new, self.context)):
            stamp = newest(self.merged.get(names.RESTARTED_AT), self.asked)
            return {**self.merged, names.RESTARTED_AT: stamp or self.asked}
        return self.merged

    def freshness(self, stored: TemplateState) -> Freshness:
        scope = self._scope(stored.template)
        if scope is None:
            return Freshness.FRESH
        was_following = scope_of(self.old, b"", by_default=self.by_default)
        if (
            not was_following
            or not scope.covers(stored.digests.running)
            or self.field_manager == names.CONFIG_RECORDER
        ):
            return Freshness.UNRECORDED
        # Only the restarter has config read again. It paces the restarts, and other writes cost no request.
        if self.field_manager != names.RESTARTER:
            return Freshness.FRESH
        running = stored.digests.running
        return scope.freshness(running, self.digest(stored.template, running))

    def with_todays_defaults(self) -> Object:
        self.rolls = True
        # A child gets them in its Render, or the controller would see drift.
        if self.is_child or self.context.defaults is None:
            return self.template
        if self.old is None or names.SITE_DEFAULTS not in annotations_of(self.template):
            return self._filled(self.template)
        self.admission.step(SITE_DEFAULTS, self.path, "worked out anew: the pods are being replaced anyway")
        named, in_applied_whole = self._applied
        template = self._filled(site.unfill(self.template, keep=named))
        # A value that today's defaults give as well stays on record as theirs.
        holds = Places(template).holds
        authors = [each for each in in_applied_whole if not holds(each)]
        return self._filled(site.unfill(self.template, keep=named + authors)) if authors else template

    def digest(self, template: Object, running: str | None = None) -> str | None:
        scope = self._scope(template)
        if scope is None or not self.admission.knows(*(source.object for source in scope.sources)):
            return None
        for config in sorted(scope.named)[:_STAMPS_NAMED]:
            warning = f"{names.RESTART_ON}: there is no {config}. It is followed once it exists."
            if self.admission.read(config) is None and warning not in self.admission.warnings:
                self.admission.warnings.append(warning)
        return scope.digest(self.admission.read, running)

    # Reading the write

    def _stored(self) -> TemplateState | None:
        if self.stored is None:
            return None
        digests = Digests(
            self.stored_stamps.get(self.digest_name), self.stored_annotations.get(self.digest_name)
        )
        # With the write's own spec where the two are equal, so that making the patch need not look into it.
        template = self.template if self.has_same_spec and self.is_alike else self.stored
        return TemplateState(template, self.stored_stamps, digests)

    def _would_hide_a_change(self, stored: TemplateState, settled: TemplateState) -> bool:
        """Whether the write follows more config, while a restart for what was followed before is still due."""
        running = stored.digests.running
        if settled.digests.running == running or self.field_manager == names.CONFIG_RECORDER:
            return False
        before = scope_of(self.old, self.context.key, by_default=self.by_default)
        after = self._scope(settled.template)
        if not (before and after and before.covers(running) and set(before.sources) < set(after.sources)):
            return False
        if not after.covers(settled.digests.running):
            return False  # its config could not be read
        return before.freshness(running, before.digest(self.admission.read, running)) is Freshness.CHANGED

    def _command(self) -> RolloutCommand | None:
        # A write that only drops stamps leaves no trace of its writer.
        if self.old is None or (self.is_alike and self.offered.items() <= self.stored_stamps.items()):
            return None
        return rollout_command_of(self.new, self.old, self.path, self.field_manager, is_alike=self.is_alike)

    def _drops_a_stamp_on_purpose(self) -> bool:
        if self.stored_stamps.keys() <= self.offered.keys():
            return self.field_manager == names.GIVE_WAY
        return edits_live_object(self.field_manager)

    def _asked_restart(self) -> str | None:
        asked = self.annotations.get(names.RESTARTED_AT)
        if asked is None or parse_time(asked):
            return None if self.kind.restart_field else asked
        self.admission.warnings.append(
            f"{names.RESTARTED_AT} is ignored: it must be an RFC 3339 time, such as 2026-01-05T10:00:00Z"
        )
        return None

    def _merged_stamps(self) -> Stamps:
        """The write's stamps, with the stored one back wherever it drops one or brings an older one."""
        if self.old is None or self.offered == self.stored_stamps:
            return self.offered
        stamps = {}
        for name in {**self.stored_stamps, **self.offered}:
            stored, offered = self.stored_stamps.get(name), self.offered.get(name)
            if name == names.KUBECTL_RESTARTED_AT and self.command is RolloutCommand.RESTART:
                stamp = offered or stored  # whatever the clock of the last one to restart said
            elif name == names.CONFIG_DIGEST and self.is_child:
                stamp = offered or stored  # its Render's to set
            else:
                stamp = stored if name in DIGESTS else newest(stored, offered)  # only our own digests count
            if stamp is not None:
                stamps[name] = stamp
            if stamp != offered:
                self._report_kept(name)
        return stamps

    @cached_property
    def _applied(self) -> AuthorsValues:
        return applied_by_author(self.new, self.old or {}, self.path, self.field_manager)

    def _filled(self, template: Object) -> Object:
        if not self.context.defaults:
            return template
        return site.fill(
            template, self.new, site.selecting(self.new, self.admission), self.admission, self.path
        )

    def _scope(self, template: Object) -> Scope | None:
        annotations = self.annotations
        if not (self.by_default or names.RESTART_ON_CHANGE in annotations or names.RESTART_ON in annotations):
            return None
        had_digest = Digests.of(self.old, self.digest_name).running
        if not had_digest and opt_in.has_digest_in_record(self.new, self.context):
            return None
        return scope_of(replaced(self.new, self.path, template), self.context.key, by_default=self.by_default)

    # Writing the result

    def _as_sent(self) -> Object:
        """An undo must match an earlier revision exactly, and what is taken off on purpose must stay off."""
        digests = Digests(self.offered.get(self.digest_name))
        if self.field_manager != names.GIVE_WAY:
            digests = digests.noting(self.digest(self.template))  # its pods will read today's config
        elif digests.stamp:
            digests = digests.noting(Digests.of(self.old, self.digest_name).running)
        return self._placed(TemplateState(self.template, self.offered, digests))

    def _placed(self, settled: TemplateState) -> Object:
        template, stamps, digests = settled
        name = self.digest_name
        if digests.stamp != stamps.get(name):
            self._step(name, "the digest of the ConfigMaps and Secrets that the pods use")
        asked, at = self.asked, names.RESTARTED_AT
        if asked and stamps.get(at) == asked and self.stored_stamps.get(at) != asked:
            self._step(names.RESTARTED_AT, "copied from the workload's annotation, which asks for a restart")
        if template is not self.template or stamps != self.offered or digests.stamp != stamps.get(name):
            template = stamped(template, {**dict.fromkeys(self.offered), **stamps, name: digests.stamp})
        may_be_in_place = self.kind.custom_plural and self.rolls and self.stored is not None
        if may_be_in_place and restarts_by_variable(self.new) and self._is_restart(template):
            template = self._with_restart_variable(template)
        workload = self.new if template is self.template else replaced(self.new, self.path, template)

        waiting = digests.waiting if digests.waiting and self._scope(template) else None
        if waiting != self.annotations.get(name):
            reason = "the digest waits here, and restarts nothing, until the config or the template changes"
            self.admission.step(
                STAMPS, ("metadata", "annotations", name), reason if waiting else "no digest waits"
            )
        return annotated(workload, {name: waiting, names.APPLIED_DEFAULTS: self._note(template)})

    def _is_restart(self, template: Object) -> bool:
        """Whether the new template has a new stamp or is for changed config, whatever else is edited in it."""
        if self.is_alike:
            return True
        before = stamps_of(self.stored, self.context.stamps)
        return any(
            Digests.of(self.old, name).is_outdated_by(value) if name in DIGESTS else value != before.get(name)
            for name, value in stamps_of(template, self.context.stamps).items()
        )

    def _with_restart_variable(self, template: Object) -> Object:
        stamp = f"env:{template['spec']['containers'][0]['name']}/{RESTART_VARIABLE}"
        self._step(stamp, "a new annotation alone would be applied in place, and restart nothing")
        return stamped(template, {stamp: digest(annotations_of(template))[:16]})

    def _note(self, template: Object) -> str | None:
        """Of the values that are still on record as site defaults, those that the author has applied."""
        if names.SITE_DEFAULTS not in annotations_of(template) or self.old is None or self.is_child:
            return None
        if not (applied := self._applied.in_applied_whole):
            return None
        off_record = less(applied, recorded(template))
        return note_of(less(applied, off_record))

    def _report_kept(self, name: str) -> None:
        self.kept[name] = self.offered.get(name)
        self._step(name, "kept: dropping it, or setting it back, would restart the pods")
        # An operator that asks through the workload's annotation never has the stamp in its own template.
        if name not in DIGESTS and not (name == names.RESTARTED_AT and name in self.annotations):
            self.admission.kept_restart = True
            if len(self.kept) <= _STAMPS_NAMED and not self.admission.is_observed:
                self.admission.warnings.append(
                    f"kept {ascii(name[:320])[1:-1]} on the pod template: dropping it or setting it back would "
                    "restart the pods again. A `rollout undo` that would only remove it does nothing: patch it off."
                )

    def _step(self, stamp: str, reason: str) -> None:
        place = ("spec", "containers") if stamp.startswith("env:") else ("metadata", "annotations", stamp)
        self.admission.step(STAMPS, (*self.path, *place), reason)
