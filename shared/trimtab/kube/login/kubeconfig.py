"""Finds the cluster and the user: in the merged kubeconfig files, or else in the Pod.

In a Pod, the `kubernetes` package finds the cluster. Kubeconfig files are read here, because that package's reader
differs from kubectl's: it ignores impersonation, and goes on without credentials when a plugin fails.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from trimtab.errors import InvalidInput
from trimtab.kube.login.model import Cluster, Context, Kubeconfig, Shape, User, contents, parse
from trimtab.manifests.from_yaml import YamlReader
from trimtab.manifests.limits import MAX_BYTES, Unreadable

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_Shape = TypeVar("_Shape", bound=Shape)
_CHECK = "Check it with `kubectl config view`."
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Choice:
    """One context, resolved."""

    cluster: Cluster
    user: User
    namespace: str
    files: tuple[Path, ...] = ()
    context: str = ""
    user_name: str = ""
    user_file: Path = SERVICE_ACCOUNT

    @property
    def source(self) -> str:
        return f"{self.user_file}: context {self.context!r}" if self.files else "the Pod's ServiceAccount"


def find(kubeconfig: Path | None, context: str | None) -> Choice:
    names = _file_names(kubeconfig)
    # os.path.abspath drops `..` as Go does, and follows no link: paths start from where the file was named.
    files = tuple(dict.fromkeys(Path(os.path.abspath(name)) for name in names if name))  # noqa: PTH100
    if configs := _load(files):
        return _choose(configs, context or "")
    if not kubeconfig and not context and _in_pod():
        return _of_pod()
    raise InvalidInput(
        f"{os.pathsep.join(names)}: no such kubeconfig. Name one with --kubeconfig or $KUBECONFIG."
    )


def again(choice: Choice) -> Choice:
    """With the credentials that the files hold by now, unless they have come to mean another cluster or user."""
    try:
        fresh = _choose(_load(choice.files), choice.context)
    except InvalidInput:  # gone, half written, or a pipe
        return choice
    return fresh if _identity(fresh) == _identity(choice) else choice


def kube_folder() -> Path:
    return Path(os.environ.get("HOME") or os.environ.get("USERPROFILE", ""), ".kube")


def document(data: bytes, file: Path) -> Any:
    """kubectl reads only the first document of a kubeconfig."""
    return next(documents(data, file), {})


def documents(data: bytes, file: Path) -> Iterator[Any]:
    try:
        found = YamlReader().documents(data.decode(json.detect_encoding(data)))
        yield from (value for _, value in found if value is not None)
    except UnicodeError:
        raise InvalidInput(f"{file}: not valid UTF-8. Save the file as UTF-8.") from None
    except Unreadable as error:
        raise InvalidInput(f"{file}: line {error.line}: {error} {_CHECK}") from None


def _file_names(kubeconfig: Path | None) -> list[str]:
    """No `~` is expanded: kubectl would pass over such a file, and might use another cluster."""
    if kubeconfig:
        return [str(kubeconfig)]
    if listed := os.environ.get("KUBECONFIG"):
        return listed.split(os.pathsep)
    return [str(kube_folder() / "config")]


def _load(files: tuple[Path, ...]) -> dict[Path, Kubeconfig]:
    configs = {}
    for file in files:
        try:
            with file.open("rb") as stream:
                data = stream.read(MAX_BYTES + 1)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise InvalidInput(f"{file}: {error.strerror}. Name a kubeconfig that can be read.") from None
        if len(data) > MAX_BYTES:
            raise InvalidInput(f"{file}: too large for a kubeconfig. Name another file.")
        configs[file] = _checked(Kubeconfig, document(data, file), str(file))
    return configs


def _choose(configs: dict[Path, Kubeconfig], name: str) -> Choice:
    """The first file to set the current context wins, and so does the first to define a name, whole."""
    source = os.pathsep.join(map(str, configs))

    def first(shape: type[_Shape], section: str, name: str) -> tuple[_Shape, Path]:
        for file, config in configs.items():
            for item in getattr(config, f"{section}s"):
                if item.name == name:
                    fields = _with_paths(getattr(item, section) or {}, file.parent)
                    return _checked(shape, fields, f"{file}: {section} {name!r}"), file
        raise InvalidInput(f"{source}: no {section} is named {name!r}. {_CHECK}")

    name = name or next((each.current_context for each in configs.values() if each.current_context), "")
    if not name:
        raise InvalidInput(
            f"{source}: no current-context is set. Name one with --context; `kubectl config view` shows them."
        )
    context, _ = first(Context, "context", name)
    cluster, _ = first(Cluster, "cluster", context.cluster)
    user, user_file = first(User, "user", context.user) if context.user else (User(), next(iter(configs)))
    namespace = context.namespace or (_pod_namespace() if _in_pod() else "default")
    return Choice(cluster, user, namespace, tuple(configs), name, context.user, user_file)


def _with_paths(fields: Any, folder: Path) -> Any:
    """A relative path starts at the file that holds it. A command without a slash is for $PATH to find."""
    if not isinstance(fields, dict):
        return fields
    fields = dict(fields)
    for field in (*_FILE_FIELDS, "command"):
        path = fields.get(field)
        if path and isinstance(path, str) and (field != "command" or os.sep in path):
            fields[field] = os.path.normpath(folder / path)
    return fields | {"exec": _with_paths(fields.get("exec"), folder)}


def _checked(shape: type[_Shape], value: object, what: str) -> _Shape:
    try:
        return parse(shape, value, what)
    except InvalidInput as error:
        raise InvalidInput(f"{error}. {_CHECK}") from None


def _identity(choice: Choice) -> tuple[object, ...]:
    user = choice.user
    impersonated = user.as_user, user.as_uid, user.as_groups, user.as_user_extra
    return choice.cluster.server, choice.cluster.proxy_url, choice.user_name, user.exec, impersonated


def _in_pod() -> bool:
    told = all(os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    return told and (SERVICE_ACCOUNT / "token").is_file()


def _of_pod() -> Choice:
    """Only the token's path is kept, because the kubelet replaces the token while the program runs."""
    # Imported here because it is slow to import, and a person's commands seldom run in a Pod.
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException
    from kubernetes.config.incluster_config import InClusterConfigLoader

    token, found = str(SERVICE_ACCOUNT / "token"), Configuration()
    try:
        InClusterConfigLoader(token, str(SERVICE_ACCOUNT / "ca.crt")).load_and_set(found)  # type: ignore[no-untyped-call]
    except (ConfigException, OSError, UnicodeError) as error:
        raise InvalidInput(f"the Pod's ServiceAccount, in {SERVICE_ACCOUNT}, is of no use: {error}") from None
    cluster = {"server": found.host, "certificate-authority": found.ssl_ca_cert}
    return Choice(
        parse(Cluster, cluster, "$KUBERNETES_SERVICE_HOST and _PORT"),
        User.model_validate({"tokenFile": token}),
        _pod_namespace(),
    )


def _pod_namespace() -> str:
    file = SERVICE_ACCOUNT / "namespace"
    mounted = contents(b"", str(file)).decode().strip() if file.exists() else ""
    return os.environ.get("POD_NAMESPACE") or mounted or "default"
