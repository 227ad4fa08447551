"""The node: a QEMU guest under software emulation, so that it needs nothing of the machine's processor."""

import time
from pathlib import Path

from e2e.network import TAP
from trimtab_cli.output import Failure
from trimtab_cli.sandbox.control_plane import ControlPlane

_BOOT_SECONDS = 900
_KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0 mitigations=off tsc=reliable nowatchdog "
    "init=/usr/bin/catatonit -- /node/start.sh"
)
_READY = "--output=jsonpath={.items[*].status.conditions[?(@.type=='Ready')].status}"


def boot(plane: ControlPlane, system: Path, disk: Path) -> None:
    """Returns when the node is Ready. It stops with the control plane, and its console is the log `guest`."""
    (kernel,), (initrd,) = system.glob("boot/vmlinuz-*"), system.glob("boot/initrd.img-*")
    guest = plane.processes.start(
        "guest",
        [
            "qemu-system-x86_64",
            *("-accel", "tcg,thread=single,tb-size=1024", "-machine", "q35", "-cpu", "Nehalem"),
            *("-smp", "1", "-m", "3G"),  # on a busy host, one processor is faster than two
            *("-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio"),
            *("-kernel", str(kernel), "-initrd", str(initrd), "-append", _KERNEL_OPTIONS),
            *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe", "-device", "virtio-rng-pci"),
            *("-netdev", f"tap,id=link,ifname={TAP},script=no,downscript=no"),
            *("-device", "virtio-net-pci,netdev=link,romfile="),
        ],
    )
    deadline = time.monotonic() + _BOOT_SECONDS
    while plane.kubectl("get", "nodes", _READY) != "True":
        guest.check()
        if time.monotonic() > deadline:
            raise Failure(f"The node was not Ready after {_BOOT_SECONDS} s. Its console:\n{guest.log_tail()}")
        time.sleep(3)
