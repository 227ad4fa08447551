"""The pod template that one write of a workload ends with.

One rule orders it: pods restart only when the write changes the template, a restart is asked for, or
opted-in config has changed. Otherwise the stored template is given back as it is.
"""

from trimtab import names
from trimtab.admission import site
from trimtab.admission.config import Digests, digest_name, scope_of
from trimtab.admission.context import SITE_DEFAULTS, STAMPS, Admission
from trimtab.admission.stamps import Stamps, newest, stamps_of
from trimtab.admission.templates import annotated, replaced
from trimtab.admission.writers import Rollout, adopted_by_author, rollout_of
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.times import parse_time
from trimtab.kinds.kind import Fields


class Write:
    def __init__(
        self, new: Object, old: Object | None, way: Fields, field_manager: str, admission: Admission
    ) -> None:
        self.new, self.old, self.way = new, old, way
        self.field_manager, self.admission = field_manager, admission
        self.template: Object = dig(new, *way)
        self.stored: Object | None = dig(old, *way)
        self.annotations, self.stored_annotations = annotations_of(new), annotations_of(old)
        self.offered, self.stored_stamps = stamps_of(self.template), stamps_of(self.stored)
        self.is_alike = self.stored is not None and not site.differs_beyond_stamps(self.template, self.stored)
        self.is_child = names.RENDER in self.annotations
        self.digest_name = digest_name(new)

    def settled(self) -> Object:
        rollout = self._rollout()
        if rollout is Rollout.UNDO:
            # The template must match an earlier revision to the letter. Its pods will read today's config.
            digests = Digests(self.offered[self.digest_name]).noting(self._digest(self.new))
            return self._stamped(self.new, self.offered, digests)

        stamps = self._stamps(rollout)
        asked = self._asked_restart()
        # Only a new value asks. An old one that the template lacks was undone, or came while we were down.
        if asked != self.stored_annotations.get(names.RESTARTED_AT):
            self._stamp_restart(stamps, asked)
        digests = Digests(stamps[self.digest_name], self.stored_annotations.get(self.digest_name))

        if stamps != self.stored_stamps or self._is_edited():
            self._stamp_restart(stamps, asked)
            workload = self._with_todays_defaults()
            return self._stamped(workload, stamps, digests.rolling(self._digest(workload)))

        workload = self.new
        if not self.is_alike:
            workload = replaced(workload, self.way, self.stored)
            self.admission.step(
                SITE_DEFAULTS, self.way, "kept as filled in earlier: the template is unchanged"
            )
        return self._following_config(workload, stamps, digests)

    def _rollout(self) -> Rollout | None:
        # A write that only drops stamps leaves no trace of its writer.
        brings = any(stamp not in (None, self.stored_stamps[name]) for name, stamp in self.offered.items())
        if self.old is None or (self.is_alike and not brings):
            return None
        return rollout_of(self.new, self.old, self.way, self.field_manager)

    def _is_edited(self) -> bool:
        if self.is_alike:
            return False
        return self.stored is None or self.is_child or site.differs(self.template, self.stored)

    def _following_config(self, workload: Object, stamps: Stamps, digests: Digests) -> Object:
        key = self.admission.context.key
        scope = scope_of(workload, key)
        if scope is None:
            return self._stamped(workload, stamps, digests)
        if scope_of(self.old, key) is None or not scope.covers(digests.running):
            return self._stamped(workload, stamps, digests.noting(self._digest(workload)))
        # Only the restarter has config read again. It paces the restarts, and other writes cost no request.
        is_nudge = self.field_manager == names.RESTARTER
        if is_nudge and scope.has_changed(digests.running, self._digest(workload)):
            workload = self._with_todays_defaults()
            digests = digests.restarting(self._digest(workload))
        return self._stamped(workload, stamps, digests)

    def _stamps(self, rollout: Rollout | None) -> Stamps:
        """The write's stamps, with the stored one back wherever it drops one or brings an older one."""
        offered, stamps = self.offered, dict(self.stored_stamps)
        for name, stored in stamps.items():
            if offered[name] == stored:
                continue
            if name == names.KUBECTL_RESTARTED_AT and rollout is Rollout.RESTART:
                stamps[name] = offered[name] or stored  # whatever the clock of the last one to restart said
            elif name in names.RESTART_STAMPS:
                stamps[name] = newest(stored, offered[name])
            elif name == names.CONFIG_DIGEST and self.is_child:
                stamps[name] = offered[name] or stored  # its Render's to set
            elif self.old is None:
                stamps[name] = offered[name]  # later, only admission's own digests count
            if stamps[name] != offered[name]:
                self._report_kept(name)
        return stamps

    def _report_kept(self, name: str) -> None:
        self._step(name, "kept: dropping it, or setting it back, would restart the pods")
        # An operator that asks through the workload's annotation never has the stamp in its own template.
        is_asked = name == names.RESTARTED_AT and name in self.annotations
        if name in names.RESTART_STAMPS and not is_asked:
            self.admission.kept_restart = True
            self.admission.warnings.append(
                f"kept {name} on the pod template: dropping it or setting it back would restart the pods "
                "again. A `rollout undo` that would only remove it therefore does nothing."
            )

    def _asked_restart(self) -> str | None:
        asked = self.annotations.get(names.RESTARTED_AT)
        if asked is None or parse_time(asked):
            return asked
        self.admission.warnings.append(
            f"{names.RESTARTED_AT} is ignored: it must be an RFC 3339 time, such as 2026-01-05T10:00:00Z"
        )
        return None

    def _stamp_restart(self, stamps: Stamps, asked: str | None) -> None:
        if (stamp := newest(stamps[names.RESTARTED_AT], asked)) != stamps[names.RESTARTED_AT]:
            stamps[names.RESTARTED_AT] = stamp
            self._step(names.RESTARTED_AT, "copied from the workload's annotation, which asks for a restart")

    def _with_todays_defaults(self) -> Object:
        # A child gets them in its Render, or the controller would see drift.
        if self.is_child or self.admission.context.defaults is None:
            return self.new
        template = self.template
        if self.old is not None:
            template = site.unfill(template, keep=adopted_by_author(self.new, self.way))
        if template is not self.template:
            self.admission.step(
                SITE_DEFAULTS, self.way, "worked out anew: the pods are being replaced anyway"
            )
        selected = site.selecting(self.new, self.admission)
        template = site.fill(template, self.new, selected, self.admission, self.way)
        return self.new if template is self.template else replaced(self.new, self.way, template)

    def _digest(self, workload: Object) -> str | None:
        scope = scope_of(workload, self.admission.context.key)
        if scope is None or not self.admission.knows(*(source.object for source in scope.sources)):
            return None
        return scope.digest(self.admission.read)

    def _stamped(self, workload: Object, stamps: Stamps, digests: Digests) -> Object:
        name = self.digest_name
        if digests.stamp != stamps[name]:
            self._step(name, "the digest of the ConfigMaps and Secrets that the pods use")
        template = dig(workload, *self.way)
        if (stamped := annotated(template, {**stamps, name: digests.stamp})) is not template:
            workload = replaced(workload, self.way, stamped)

        waiting = digests.waiting if digests.waiting and scope_of(workload, b"") else None
        if waiting == self.annotations.get(name):
            return workload
        reason = "the digest waits here, and restarts nothing, until the config or the template changes"
        self.admission.step(
            STAMPS, ("metadata", "annotations", name), reason if waiting else "no digest waits"
        )
        return annotated(workload, {name: waiting})

    def _step(self, stamp: str, reason: str) -> None:
        self.admission.step(STAMPS, (*self.way, "metadata", "annotations", stamp), reason)
