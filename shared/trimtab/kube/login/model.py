"""The shape of a kubeconfig, and the combinations that kubectl refuses."""

import base64
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from yarl import URL

from trimtab.errors import InvalidInput

_Shape = TypeVar("_Shape", bound="Shape")


def from_base64(text: object) -> bytes:
    """As Go reads it: line breaks may fall anywhere."""
    try:
        return base64.b64decode(str(text).replace("\r", "").replace("\n", ""), validate=True)
    except ValueError:
        raise ValueError("must be base64") from None


def _fit_for_header(text: str) -> str:
    # The server reads a blank Impersonate-User as no impersonation at all.
    if text and not (text.strip() and text.isprintable()):
        raise ValueError("must be printable, on one line, and not blank")
    return text


Base64 = Annotated[bytes, BeforeValidator(from_base64)]
HeaderText = Annotated[str, AfterValidator(_fit_for_header)]


class Shape(BaseModel):
    """As in Go, an unknown field is ignored, and a null is an absent one."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), strict=True, frozen=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("must be a map")
        return {field: inner for field, inner in value.items() if inner is not None}

    def __repr_args__(self) -> tuple[()]:
        return ()  # most hold secrets


def parse(shape: type[_Shape], value: object, what: str) -> _Shape:
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]  # the input may be a token
        place = ".".join(map(str, first["loc"]))
        cause = first["msg"].removeprefix("Value error, ")
        raise InvalidInput(": ".join(filter(None, (what, place, cause)))) from None


def contents(data: bytes, file: str) -> bytes:
    """What a pair of fields such as `client-key-data` and `client-key` gives."""
    try:
        return data or (Path(file).read_bytes() if file else b"")
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}") from None


class Extension(Shape):
    name: str = ""
    extension: Any = None


class Cluster(Shape):
    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: Base64 = b""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            url = URL(self.server)
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not url.host or url.user or url.password:
            raise ValueError("server must be a URL that starts with https:// and names no user")
        if self.certificate_authority and self.certificate_authority_data:
            raise ValueError("certificate-authority and certificate-authority-data exclude each other")
        if self.insecure_skip_tls_verify and (self.certificate_authority or self.certificate_authority_data):
            raise ValueError("insecure-skip-tls-verify and a certificate-authority exclude each other")
        return self


class Variable(Shape):
    name: str = Field(min_length=1)
    value: str = ""


class Plugin(Shape):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"] = Field(
        alias="apiVersion"
    )
    command: str = Field(min_length=1)
    args: list[str] = Field(default_factory=list)
    env: list[Variable] = Field(default_factory=list)
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = Field("", alias="interactiveMode")


class AuthProvider(Shape):
    name: str
    config: dict[str, str | None] = Field(default_factory=dict)


class User(Shape):
    client_certificate: str = ""
    client_certificate_data: Base64 = b""
    client_key: str = ""
    client_key_data: Base64 = b""
    token: HeaderText = ""
    token_file: str = Field(default="", alias="tokenFile")
    username: str = ""
    password: str = ""
    exec: Plugin | None = None
    auth_provider: AuthProvider | None = None
    as_user: HeaderText = Field(default="", alias="as")
    as_uid: HeaderText = ""
    as_groups: list[HeaderText] = Field(default_factory=list)
    as_user_extra: dict[str, list[HeaderText]] = Field(default_factory=dict)

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @model_validator(mode="after")
    def _check(self) -> Self:
        rivals = {
            "client-certificate and client-certificate-data": (
                self.client_certificate and self.client_certificate_data
            ),
            "client-key and client-key-data": self.client_key and self.client_key_data,
            "a token and a username": (self.token or self.token_file) and (self.username or self.password),
            "exec and auth-provider": self.exec and self.auth_provider,
        }
        for pair, both in rivals.items():
            if both:
                raise ValueError(f"{pair} exclude each other")
        if self.has_certificate and not (self.client_key or self.client_key_data):
            raise ValueError("a client-certificate needs its client-key")
        if (self.as_uid or self.as_groups or self.as_user_extra) and not self.as_user:
            raise ValueError("as-uid, as-groups and as-user-extra need `as`")
        if self.auth_provider and self.auth_provider.name != "oidc":
            raise ValueError("the only auth-provider is oidc; any other has an exec plugin to replace it")
        return self


class Context(Shape):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class Named(Shape):
    """An item of one of the three lists. Only the ones in use have to be valid inside."""

    name: str = ""
    cluster: Any = None
    context: Any = None
    user: Any = None


class Kubeconfig(Shape):
    api_version: Literal["v1", ""] = Field("", alias="apiVersion")
    kind: Literal["Config", ""] = ""
    current_context: str = ""
    clusters: list[Named] = Field(default_factory=list)
    contexts: list[Named] = Field(default_factory=list)
    users: list[Named] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for section in ("clusters", "contexts", "users"):
            seen = set()
            for item in getattr(self, section):
                if item.name in seen:
                    raise ValueError(f"two {section} are named {item.name!r}")
                seen.add(item.name)
        return self
