"""What a scene can do: act on the cluster, and state what must then be read back from it."""

import json
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from trimtab.fields.objects import Object
from trimtab_cli.sandbox.audit import Request, Requests
from trimtab_cli.sandbox.control_plane import ControlPlane
from trimtab_cli.sandbox.errors import SandboxError
from trimtab_cli.sandbox.programs import Program
from trimtab_cli.terminal import show, text

_QUIET_SECONDS = 2


class Unmet(Exception):
    """The cluster did not show what a scene expected."""


@dataclass
class Stage:
    plane: ControlPlane
    controller: Program
    namespace: str
    patience: float = 90
    render: Object = field(default_factory=dict)
    """The Render as its author has it."""

    def tell(self, words: str) -> None:
        show(text((f"  {words}", "dim")))

    def run(self, arguments: str) -> None:
        """A kubectl command that the audience sees."""
        self.tell(f"$ kubectl {arguments}")
        self.kubectl(*shlex.split(arguments))

    def kubectl(self, *args: str, stdin: Object | None = None) -> str:
        return self.plane.kubectl(
            f"--namespace={self.namespace}", *args, stdin=json.dumps(stdin) if stdin else ""
        )

    def get(self, *what: str) -> Object:
        """What `kubectl get` finds, or {}."""
        found: Object = json.loads(self.kubectl("get", *what, "--ignore-not-found", "--output=json") or "{}")
        return found

    def apply(self) -> None:
        self.kubectl("apply", "--filename=-", stdin=self.render)

    def expect(self, label: str, read: Callable[[], object], wanted: object) -> None:
        """Wait until `read` gives `wanted`, and show what it gave."""
        deadline = time.monotonic() + self.patience
        while (found := _attempt(read)) != wanted:
            if time.monotonic() > deadline:
                raise Unmet(f"{label}: {found}, but expected {wanted}")
            time.sleep(0.2)
        show(text(("  ✓ ", "green"), f"{label}: ", (str(found), "bold")))

    def expect_now(self, label: str, found: object, wanted: object) -> None:
        if found != wanted:
            raise Unmet(f"{label}: {found}, but expected {wanted}")
        self.expect(label, lambda: found, wanted)

    def requests(self) -> Requests:
        return Requests(self.plane.audit_log, self.namespace)

    def listen(self) -> list[Request]:
        """What Trimtab sends about the namespace in the next few seconds, by the API server's audit log."""
        requests = self.requests()
        time.sleep(_QUIET_SECONDS)
        return [request for request in requests.all() if not request.is_upkeep]

    def settle(self) -> None:
        """Give Trimtab the time to do whatever it is going to do."""
        deadline = time.monotonic() + self.patience
        while self.listen():
            if time.monotonic() > deadline:
                raise Unmet("Trimtab never came to rest")


def _attempt(read: Callable[[], object]) -> object:
    try:
        return read()
    except LookupError:  # a status or an object that is not there yet
        return "absent"


def perform(stage: Stage, scenes: Sequence[Callable[[Stage], None]]) -> int:
    """Play the scenes, each under its docstring, until one fails. Returns the exit code."""
    for number, scene in enumerate(scenes, 1):
        show(text(), text((f"{number}. {scene.__doc__}", "bold")))
        try:
            scene(stage)
        except (Unmet, SandboxError) as failure:
            show(text(("  ✗ ", "red"), str(failure)))
            return 1
    show(text(), text((f"All {len(scenes)} held, on a real API server with a simulated node.", "bold green")))
    return 0
