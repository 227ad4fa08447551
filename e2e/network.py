"""The cluster's addresses, in a network namespace that has no way out and vanishes with its processes."""

import ctypes
import os
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network

from e2e.host import run
from trimtab_cli.output import Failure

TAP = "tap0"
_CLONE_NEWNET = 0x40000000


@dataclass(frozen=True)
class Network:
    link: IPv4Network | IPv6Network
    """Joins the control plane and the guest."""
    services: IPv4Network | IPv6Network
    pods: IPv4Network | IPv6Network

    @property
    def host(self) -> str:
        return str(self.link[1])

    @property
    def guest(self) -> str:
        return str(self.link[2])


IPV4 = Network(IPv4Network("10.77.0.0/24"), IPv4Network("10.96.0.0/24"), IPv4Network("10.244.0.0/24"))
IPV6 = Network(IPv6Network("fd00:77::/64"), IPv6Network("fd00:96::/112"), IPv6Network("fd00:244::/64"))


def enter(network: Network) -> None:
    """For good: from here on, neither this thread nor what it starts can reach anything but the cluster."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):  # os.unshare needs Python 3.12
        cause = os.strerror(ctypes.get_errno())
        raise Failure(f"Cannot make a network namespace: {cause}. In a container, make it a privileged one.")
    run("ip", "link", "set", "lo", "up")
    run("ip", "tuntap", "add", TAP, "mode", "tap")
    run("ip", "link", "set", TAP, "up")
    at_once = ["nodad"] if network.link.version == 6 else []
    run("ip", "address", "add", f"{network.host}/{network.link.prefixlen}", "dev", TAP, *at_once)
    # So the API server reaches a Service as on any cluster: through kube-proxy's rules.
    for behind in (network.services, network.pods):
        run("ip", "route", "add", str(behind), "via", network.guest)
