"""Every name that Trimtab stores in a cluster, defined once. Stored objects outlive releases: never rename."""

from enum import StrEnum

GROUP = "trimtab.dev"
API_VERSION = f"{GROUP}/v1"
RENDER_KIND = "Render"
REVISION_KIND = "RenderRevision"
WORKLOAD_DEFAULTS_KIND = "WorkloadDefaults"

# Annotations that people write.
RESTARTED_AT = f"{GROUP}/restarted-at"
RESTART_ON_CHANGE = f"{GROUP}/restart-on-change"
RESTART_ON = f"{GROUP}/restart-on"
UPDATE = f"{GROUP}/update"
SHARED = f"{GROUP}/shared"
PRUNE = f"{GROUP}/prune"
IGNORE = f"{GROUP}/ignore"
PAUSE_UNTIL = f"{GROUP}/pause-until"
PAUSE_REASON = f"{GROUP}/pause-reason"
PAUSED_CHILDREN = f"{GROUP}/paused-children"
APPROVED = f"{GROUP}/approved"
ROLLED_BACK_TO = f"{GROUP}/rolled-back-to"
ADDED_FIELDS = f"{GROUP}/added-fields"
WAVE = f"{GROUP}/wave"
READY_WHEN = f"{GROUP}/ready-when"
FAILED_WHEN = f"{GROUP}/failed-when"
REPORT = f"{GROUP}/report"
GENERATE = f"{GROUP}/generate"
RUN_ON = f"{GROUP}/run-on"

# Annotations that `trimtab wrap` writes.
YIELD_TO_HELM = f"{GROUP}/yield-to-helm"  # on a child: Helm may take it back

# Labels that people write. RESTART_ON_CHANGE is one too, on a namespace.
ADMISSION = f"{GROUP}/admission"  # on a namespace or a workload: "disabled", "observe" or "enabled"
RESTARTS = f"{GROUP}/restarts"  # on a namespace: "give-way"
POD_DEFAULTS = f"{GROUP}/pod-defaults"  # on a namespace: "enabled"

# Annotations that admission writes.
CONFIG_DIGEST = f"{GROUP}/config-digest"
EXTERNAL_CONFIG_DIGEST = f"{GROUP}/external-config-digest"
CONFIG_IN_RENDER = f"{GROUP}/config-in-render"  # on a child: the config that its Render digests
SITE_DEFAULTS = f"{GROUP}/defaults"  # on a pod template: what was filled in, by WorkloadDefaults
APPLIED_DEFAULTS = f"{GROUP}/applied-defaults"  # on a workload: which of those its author has applied since

# The restarter's.
RECORD = f"{GROUP}/record"  # label, on a ConfigMap in Trimtab's namespace: what it records of a workload
OUTDATED = f"{GROUP}/outdated"  # on a ReplicaSet's template, so that its Deployment replaces its pods

# The controller's marks on a child.
RENDER = f"{GROUP}/render"  # annotation: NAMESPACE/NAME of the Render that it belongs to
APPLIED = f"{GROUP}/applied"  # annotation: which object was marked, and which keys the Render set on it
MANAGED = f"{GROUP}/managed"  # label: the shard that watches it
RUN = f"{GROUP}/run"  # annotation, on a hook: the release that it runs for
DEFAULT_SHARD = "true"

# On a Render: a label with its spec.helmRelease, by which it is found from the release's objects.
FOLLOWS = f"{GROUP}/follows"

# On a RenderRevision: a label with the UID of its Render.
REVISION_OF = f"{GROUP}/render-uid"

# On Trimtab's CRDs: a number that grows with their fields.
SCHEMA = f"{GROUP}/schema"
# On Trimtab's CRDs: "true" lets one be deleted, which the policy CRD_POLICY refuses otherwise.
ALLOW_DELETION = f"{GROUP}/allow-deletion"
CRD_POLICY = "trimtab-protect-crds"

# On an Event of the loop radar: the finding, as JSON.
LOOP = f"{GROUP}/loop"

# On a Render that has children out of the garbage collector's reach.
FINALIZER = f"{GROUP}/prune"

# Kubernetes' own.
KUBECTL_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
REVISION = "deployment.kubernetes.io/revision"
ROLLOUT_REVISION = "rollout.argoproj.io/revision"
ORPHAN_FINALIZER = "orphan"

# Helm's claim on an object.
HELM_RELEASE = "meta.helm.sh/release-name"

# Pod-template annotations whose change restarts pods. Of two restart stamps the newer wins.
RESTART_STAMPS = (KUBECTL_RESTARTED_AT, RESTARTED_AT)
STAMPS = (*RESTART_STAMPS, CONFIG_DIGEST, EXTERNAL_CONFIG_DIGEST)

FIELD_MANAGER = "trimtab"
REPAIRER = "trimtab-repair"  # holds the repaired fields of a Helm release until they are handed to Helm
RESTARTER = "trimtab-restarter"  # the field manager whose empty patch has a workload's config read again
CONFIG_RECORDER = "trimtab-config-recorder"  # the one whose empty patch has it noted, and restarts nothing
GIVE_WAY = (
    "trimtab-give-way"  # the field manager that takes off what a workload's operator insists on dropping
)
DEFAULT_NAMESPACE = "trimtab-system"
WEBHOOK_SERVICE = "trimtab-webhook"
WEBHOOK_CONFIGURATION = "trimtab"
KEY_SECRET = "trimtab-digest-key"
TLS_SECRET = "trimtab-webhook-tls"
# Whom the controller impersonates for a Render that names no ServiceAccount. A user, not a ServiceAccount,
# so that nobody can mint a token for it.
BUILT_IN_IDENTITY = "trimtab:namespace-admin"


class Mode(StrEnum):
    """A Render's `spec.mode`."""

    ENFORCE = "Enforce"
    REPORT = "Report"


class UpdatePolicy(StrEnum):
    """The values of `trimtab.dev/update`."""

    IN_PLACE = "InPlace"
    RECREATE_IF_IMMUTABLE = "RecreateIfImmutable"
    RECREATE = "Recreate"
    CREATE_ONLY = "CreateOnly"


class ReleaseType(StrEnum):
    """What a release is to its Render. These are the values of `trimtab.dev/run-on`."""

    INSTALL = "install"
    UPGRADE = "upgrade"
    ROLLBACK = "rollback"


class State(StrEnum):
    """How one child of a Render stands."""

    READY = "Ready"
    PROGRESSING = "Progressing"
    DRIFTED = "Drifted"
    DEFERRED = "Deferred"
    BLOCKED = "Blocked"
    CONTESTED = "Contested"
    FAILED = "Failed"


class Reason(StrEnum):
    """Why a child is blocked, why a Render is not being kept, or what an Event reports."""

    NOT_OURS = "NotOurs"
    IMMUTABLE = "Immutable"
    INVALID = "Invalid"
    FORBIDDEN = "Forbidden"
    UNKNOWN_KIND = "UnknownKind"
    UNSAFE = "Unsafe"
    UNAPPROVED = "Unapproved"
    HELD = "Held"

    SUSPENDED = "Suspended"
    NOT_ADMITTED = "NotAdmitted"
    HELM_WORKING = "HelmWorking"
    HELM_FAILED = "HelmFailed"
    NO_RELEASE = "NoRelease"
    UNREADABLE = "Unreadable"

    CREATED = "Created"
    UPDATED = "Updated"
    ADOPTED = "Adopted"
    REPAIRED = "Repaired"
    RECREATING = "Recreating"
    PRUNED = "Pruned"
    PAUSED = "Paused"
    RESUMED = "Resumed"
    LEFT_BEHIND = "LeftBehind"
    CONTESTED = "Contested"
