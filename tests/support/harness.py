"""What a test can do to a running Trimtab, and see of it."""

import signal
import ssl
import time

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import Api
from tests.support.waiting import eventually
from trimtab import names
from trimtab_cli.sandbox.audit import Requests
from trimtab_cli.sandbox.cluster import wait_for_admission
from trimtab_cli.sandbox.network import free_port
from trimtab_cli.sandbox.programs import Program

_RENDER = f"{names.API_VERSION}/{names.RENDER_KIND}"
_ROLL_CALLS = 5


class Replica:
    """One of Trimtab's programs. `.process` has `.pid`, `.exit_code` and `.send(signal)`."""

    def __init__(self, program):
        self.program = program
        self.process = program.process
        self.url = program.url
        self.kubeconfig = program.kubeconfig  # its ServiceAccount's
        self._log_start = 0

    def start(self, *args, kubeconfig=None, wait=True):
        """Start it with the shipped arguments and then `args`, which win."""
        self.process.command = self.program.command(*map(str, args), kubeconfig=kubeconfig)
        self.process.start()
        if wait:
            self.program.wait_until_ready()

    def stop(self):
        """SIGTERM, and wait for its end."""
        self.process.send(signal.SIGCONT)  # a test may have frozen it
        self.process.stop()

    def kill(self):
        """SIGKILL. A controller leaves its Lease to expire: see `Harness.expire_leases`."""
        self.process.kill()

    def restart(self, *args, **options):
        self.stop()
        self.start(*args, **options)

    def runs_as_shipped(self):
        return self.process.pid is not None and self.process.command == self.program.command()

    def mark_log(self):
        self._log_start = len(self.process.log())

    def log(self):
        """What it has logged during this test. `process.log()` is the whole."""
        return self.process.log()[self._log_start :]

    def get(self, path):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return httpx.get(self.url + path, verify=context, trust_env=False, timeout=60)

    def metrics(self):
        """The text of /metrics."""
        return self.get("/metrics").raise_for_status().text

    def metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        samples = (
            each for family in text_string_to_metric_families(self.metrics()) for each in family.samples
        )
        return sum(
            each.value for each in samples if each.name == name and labels.items() <= each.labels.items()
        )


class Harness:
    def __init__(self, running):
        self.plane = running.plane
        self.kubeconfig = self.plane.kubeconfig
        self.api = Api(self.plane)
        self.node = running.node
        self.webhook = Replica(running.webhook)
        self.controller = Replica(running.controller)
        self._shipped = [self.webhook, self.controller]
        self._added = []

    @property
    def replicas(self):
        return self._shipped + self._added

    def close(self):
        self.api.close()

    def another(self, replica, *args, **options):
        """Start one more replica of `sandbox.webhook` or `sandbox.controller`, on a port of its own."""
        host = self.plane.host
        port = free_port(host)
        name = f"{replica.process.name}-{port}"
        added = Replica(Program(self.plane, replica.program.deployment, name=name, host=host, port=port))
        self._added.append(added)
        added.start(*args, **options)
        return added

    def restart_api_server(self, *, kill=True):
        server = self.plane.api_server
        server.kill() if kill else server.stop()
        server.start()
        self.plane.wait_for_api_server()

    def expire_leases(self):
        """Free the controllers' Leases, to spare the successor of a killed leader its wait."""
        for lease in self.api.list("Lease", names.DEFAULT_NAMESPACE):
            if lease["metadata"]["name"].startswith("trimtab-controller"):
                self.api.patch(lease, {"spec": {"holderIdentity": None}})

    def requests(self, namespace=None):
        """Trimtab's requests from now on, from the audit log: `.writes()`, `.dry_runs()`, `.reads()`, `.all()`."""
        return Requests(self.plane.audit_log, namespace)

    def settle(self, namespace, *, seconds=1):
        """Wait until Trimtab has sent nothing about a namespace for a while."""
        eventually(lambda: not self._requests_during(namespace, seconds), interval=0)

    def assert_at_rest(self, namespace, *, seconds=2):
        """Once Trimtab has settled, it sends no request about a namespace: no write, dry run or read."""
        __tracebackhide__ = True
        self.settle(namespace)
        sent = self._requests_during(namespace, seconds)
        assert not sent, f"Trimtab is not at rest: {sent}"

    def mark_logs(self):
        for replica in self._shipped:
            replica.mark_log()

    def restore(self):
        """Put the programs back as shipped."""
        self.node.check()
        while self._added:
            self._added.pop().stop()
        if self.plane.api_server.pid is None:
            self.restart_api_server()
        for replica in self._shipped:
            replica.process.send(signal.SIGCONT)
            if not replica.runs_as_shipped():
                replica.stop()
                if replica is self.controller:
                    self.expire_leases()
                replica.start()
                if replica is self.webhook:
                    wait_for_admission(self.plane, replica.process)

    def clear(self, namespace):
        """Remove what would keep the programs busy. Deleting the namespace itself costs far more."""
        self.restore()
        for kind in (_RENDER, "Deployment", "StatefulSet", "DaemonSet", "CronJob"):
            self.api.request(
                "DELETE", self.api.path(kind, "", namespace), {"propagationPolicy": "Background"}
            )

    def _requests_during(self, namespace, seconds):
        """A program that a crowded machine holds still is silent too, so all must answer along the way."""
        requests = self.requests(namespace)
        for _ in range(_ROLL_CALLS):
            time.sleep(seconds / _ROLL_CALLS)
            self.api.get("Namespace", "default")
            for replica in self.replicas:
                if replica.process.pid is not None:
                    replica.get("/healthz")
        return [request for request in requests.all() if not request.is_upkeep]
