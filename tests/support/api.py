"""A small synchronous client, independent of the one under test."""

import copy
import json
import secrets
import ssl
import subprocess

import httpx

from tests.support.waiting import eventually


class Refused(Exception):
    """The API server's answer was not a success."""

    def __init__(self, response):
        is_status = response.headers.get("content-type", "").startswith("application/json")
        self.body = response.json() if is_status else {"message": response.text}
        self.status = response.status_code
        self.reason = self.body.get("reason", "")
        self.message = self.body.get("message", "")
        super().__init__(f"{self.status} {self.message}")


class Api:
    """The admin's client of one cluster.

    A kind is named as `"Deployment"`, or as `"apps/v1/Deployment"` where that is ambiguous. Methods that take
    a kind and a name also take an object in their place: `api.get("Secret", "db", ns)`, `api.get(secret)`.
    `namespace` defaults to the object's own, then to `api.namespace`.
    """

    def __init__(self, plane):
        self.plane = plane
        self.namespace = "default"
        self.warnings = []  # of the latest request
        self._user = None
        self._resources = {}
        self._http = httpx.Client(
            base_url=plane.url,
            verify=ssl.create_default_context(cafile=plane.certificate),
            headers={"Authorization": f"Bearer {plane.token}", "User-Agent": "tests"},
            timeout=90,
            trust_env=False,
        )

    def close(self):
        self._http.close()

    def within(self, namespace):
        """The same client with another default namespace."""
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def acting_as(self, user):
        other = copy.copy(self)
        other._user = user
        return other

    def request(self, method, path, body=None, *, content_type="application/json", **params):
        """The decoded answer to any request; `params` go into the query."""
        headers = {"Content-Type": content_type} | ({"Impersonate-User": self._user} if self._user else {})

        def answer():
            response = self._http.request(
                method,
                path,
                content=None if body is None else json.dumps(body),
                headers=headers,
                params={key: value for key, value in params.items() if value} or None,
            )
            # The server puts reads off while it fills its cache, as after a restart or for a new CRD.
            return (method, response.status_code) != ("GET", 429) and response

        response = eventually(answer)
        self.warnings = [
            json.loads(text.split(" ", 2)[2], strict=False) for text in response.headers.get_list("warning")
        ]
        if not response.is_success:
            raise Refused(response)
        is_json = "json" in response.headers.get("content-type", "")
        return response.json(object_hook=without_null_time) if is_json else response.text

    def get(self, kind, name=None, namespace=None):
        """The object, or None if it does not exist."""
        try:
            return self.request("GET", self.path(kind, name, namespace))
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    def list(self, kind, namespace=None, *, selector=""):
        """The objects of a kind; `namespace=""` means all namespaces."""
        found = self.request("GET", self.path(kind, "", namespace), labelSelector=selector)
        header = {"apiVersion": found["apiVersion"], "kind": found["kind"].removesuffix("List")}
        return [header | item for item in found["items"]]

    def create(self, obj, namespace=None, *, dry_run=False, manager="", strict=False):
        return self.request("POST", self.path(obj, "", namespace), obj, **_options(dry_run, manager, strict))

    def replace(self, obj, namespace=None, *, dry_run=False, manager="", strict=False, subresource=""):
        path = self.path(obj, None, namespace, subresource)
        return self.request("PUT", path, obj, **_options(dry_run, manager, strict))

    def apply(self, obj, namespace=None, *, dry_run=False, manager="tests"):
        """A forced server-side apply."""
        path, options = self.path(obj, None, namespace), _options(dry_run, manager)
        return self.request(
            "PATCH", path, obj, content_type="application/apply-patch+yaml", force="true", **options
        )

    def patch(
        self, obj, patch, namespace=None, *, dry_run=False, manager="", subresource="", strategic=False
    ):
        """Patch the object that `obj` names: a dict is a merge patch, a list a JSON patch."""
        style = "json" if isinstance(patch, list) else "strategic-merge" if strategic else "merge"
        path, options = self.path(obj, None, namespace, subresource), _options(dry_run, manager)
        return self.request("PATCH", path, patch, content_type=f"application/{style}-patch+json", **options)

    def edit(self, obj, change, namespace=None, *, manager="", subresource=""):
        """Read the object, let `change(live)` alter it in place, and write it back; again on a conflict."""
        while True:
            live = self.request("GET", self.path(obj, None, namespace))
            change(live)
            try:
                return self.replace(live, manager=manager, subresource=subresource)
            except Refused as refusal:
                if refusal.status != 409:
                    raise

    def delete(self, kind, name=None, namespace=None, *, propagation="Background", missing_ok=False):
        try:
            self.request("DELETE", self.path(kind, name, namespace), {"propagationPolicy": propagation})
        except Refused as refusal:
            if not (missing_ok and refusal.status == 404):
                raise

    def new_namespace(self, labels=None):
        """The name of a fresh namespace, once it has the ServiceAccount that Pods need."""
        name = f"test-{secrets.token_hex(4)}"
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        eventually(lambda: self.get("ServiceAccount", "default", name), interval=0.02)
        return name

    def define(self, crd):
        """Apply a CustomResourceDefinition, and wait until its kind is served."""
        applied, spec = self.apply(crd), crd["spec"]
        version = next(version["name"] for version in spec["versions"] if version["served"])
        self._resources.clear()
        eventually(lambda: self._resource(f"{spec['group']}/{version}/{spec['names']['kind']}"))
        return applied

    def events(self, namespace=None, *, reason=None, name=None):
        """A namespace's Events, narrowed to a reason or to the name of their object."""
        return [
            event
            for event in self.list("v1/Event", namespace)
            if reason in (None, event.get("reason")) and name in (None, event["involvedObject"].get("name"))
        ]

    def kubectl(self, *args, stdin=None, check=True):
        """Run real kubectl in `api.namespace`. `stdin` is text, bytes or an object. Gives a CompletedProcess."""
        if isinstance(stdin, dict):
            stdin = json.dumps(stdin)
        command = [*self.plane.kubectl_command(), f"--namespace={self.namespace}"]
        command += [f"--as={self._user}"] if self._user else []
        data = stdin.encode() if isinstance(stdin, str) else stdin or b""
        done = subprocess.run([*command, *map(str, args)], input=data, capture_output=True, timeout=300)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert not (check and done.returncode), f"kubectl {args} failed: {done.stderr}"
        return done

    def path(self, kind, name=None, namespace=None, subresource=""):
        if isinstance(kind, dict):
            metadata = kind.get("metadata", {})
            name = metadata["name"] if name is None else name
            namespace = namespace or metadata.get("namespace") or None
            kind = f"{kind['apiVersion']}/{kind['kind']}"
        root, resource = self._resource(kind)
        namespace = self.namespace if namespace is None else namespace
        scope = f"namespaces/{namespace}" if resource["namespaced"] and namespace else ""
        return "/".join(part for part in (root, scope, resource["name"], name, subresource) if part)

    def _resource(self, kind):
        """The root path and discovery entry of a kind. Raises KeyError if the server has none."""
        if kind not in self._resources:
            api_version, _, bare = kind.rpartition("/")
            for version in [api_version] if api_version else self._preferred_versions():
                self._discover(version, by_bare_name=not api_version)
                if kind in self._resources:
                    break
            else:
                raise KeyError(f"the server has no kind {bare} in {api_version or 'any group'}")
        return self._resources[kind]

    def _preferred_versions(self):
        groups = self._http.get("/apis").json()["groups"]
        return ["v1", *(group["preferredVersion"]["groupVersion"] for group in groups)]

    def _discover(self, api_version, *, by_bare_name):
        root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
        response = self._http.get(root)
        for resource in response.json()["resources"] if response.is_success else ():
            if "/" not in resource["name"]:
                self._resources[f"{api_version}/{resource['kind']}"] = root, resource
                if by_bare_name:
                    self._resources.setdefault(resource["kind"], (root, resource))


def _options(dry_run, manager, strict=False):
    return {"dryRun": dry_run and "All", "fieldManager": manager, "fieldValidation": strict and "Strict"}


def without_null_time(obj):
    """Before Kubernetes 1.34, every template comes with `creationTimestamp: null`."""
    if obj.get("creationTimestamp", "") is None:
        del obj["creationTimestamp"]
    return obj
