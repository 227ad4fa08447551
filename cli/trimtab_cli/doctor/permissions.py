"""The permissions without which a program cannot work, whatever options it was installed with."""

from trimtab import names
from trimtab_cli.rbac.needs import Permission

_ADMISSION = "admissionregistration.k8s.io"
_ANYWHERE = ""


def of_webhook(home: str) -> list[Permission]:
    return [
        Permission(_ANYWHERE, names.GROUP, "workloaddefaults", "watch"),
        Permission(_ANYWHERE, "", "namespaces", "watch"),
        Permission(_ANYWHERE, "apiextensions.k8s.io", "customresourcedefinitions", "watch"),
        Permission(_ANYWHERE, "", "events", "create"),
        Permission(home, "", "secrets", "create"),
        Permission(
            _ANYWHERE, _ADMISSION, "mutatingwebhookconfigurations", "update", names.WEBHOOK_CONFIGURATION
        ),
        Permission(_ANYWHERE, _ADMISSION, "validatingadmissionpolicies", "create"),
    ]


def of_controller(home: str) -> list[Permission]:
    return [
        Permission(_ANYWHERE, "*", "*", "watch"),
        Permission(_ANYWHERE, names.GROUP, "renders", "patch"),
        Permission(_ANYWHERE, names.GROUP, "renders/status", "patch"),
        Permission(_ANYWHERE, "", "events", "create"),
        Permission(_ANYWHERE, "", "serviceaccounts", "impersonate"),
        Permission(home, "coordination.k8s.io", "leases", "update"),
    ]
