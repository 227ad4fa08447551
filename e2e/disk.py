"""The guest's disk: Debian with containerd, and in /node the kubelet, its settings and the images."""

import json
from pathlib import Path

from e2e import oci
from e2e.debian import debian
from e2e.host import copy, run
from e2e.image import Image
from e2e.network import Network
from trimtab.fields.objects import Object
from trimtab_cli.sandbox.control_plane import ControlPlane

_PACKAGES = (
    "linux-image-cloud-amd64",
    "kmod",
    "mount",
    "iproute2",
    "iptables",
    "conntrack",
    "containerd",
    "runc",
    "containernetworking-plugins",
    "catatonit",
)
_PAUSE = "localhost/pause:1"  # as in containerd.toml


def guest_system() -> Path:
    return debian("node", _PACKAGES)


def write_disk(work: Path, system: Path, plane: ControlPlane, network: Network, image: Image) -> Path:
    root, disk = work / "root", work / "disk.img"
    node = root / "node"
    copy(system, root, link=True)
    copy(Path(__file__).with_name("node"), node)
    for program in ("kubelet", "kube-proxy"):
        copy((plane.binaries / program).resolve(), node / program)
    copy(plane.kubeconfig, node / "kubeconfig")
    (node / "addresses").write_text(
        f"HOST={network.host} GUEST={network.guest} PREFIX={network.link.prefixlen} PODS={network.pods}\n"
    )
    (node / "cni").mkdir()
    (node / "cni" / "pods.conflist").write_text(json.dumps(_pod_network(network)))

    copy(system / "usr/bin/catatonit", work / "pause" / "pause")
    for number, each in enumerate([Image(_PAUSE, work / "pause", ["/pause", "-P"]), image]):
        files = node / "images" / f"image-{number}"
        copy(each.root, files, link=True)
        files.with_suffix(".tar").write_bytes(oci.archive(each, placeholder=files.name))

    run("mke2fs", "-t", "ext4", "-O", "^has_journal", "-d", root, disk, "4G")
    return disk


def _pod_network(network: Network) -> Object:
    everywhere = network.pods.supernet(new_prefix=0)
    addresses = {"type": "host-local", "subnet": str(network.pods), "routes": [{"dst": str(everywhere)}]}
    bridge = {"type": "bridge", "isGateway": True, "hairpinMode": True, "ipam": addresses}
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
