"""Runs the checks: in a cluster that is made for them, or in the one that is named."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from deploy.generate import helm_binary
from e2e import host, network
from e2e.cache import scratch
from e2e.control_plane import run_control_plane
from e2e.disk import guest_system, write_disk
from e2e.guest import boot
from e2e.image import build_image
from trimtab_cli.output import Failure, note
from trimtab_cli.sandbox.binaries import kubernetes_binaries
from trimtab_cli.sandbox.errors import SandboxError

_CHECKOUT = Path(__file__).parents[1]
_LOGS = _CHECKOUT / "build" / "e2e"
_IMAGE = "localhost/trimtab:e2e"
_STARTED = time.monotonic()


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m e2e", description=__doc__, epilog="Other options go to pytest.", allow_abbrev=False
    )
    parser.add_argument("--context", help="the kubeconfig's context of a cluster without Trimtab")
    parser.add_argument("--image", help="Trimtab's image as that cluster's nodes find it: REPOSITORY:TAG")
    parser.add_argument("--ipv6", action="store_true", help="give the guest's cluster IPv6 and no IPv4")
    options, for_pytest = parser.parse_known_args()
    if (options.context, options.image) != (None, None):
        if not (options.context and options.image) or options.ipv6:
            parser.error(
                "a cluster of yours takes both --context and --image (CONTEXT, IMAGE), and no --ipv6"
            )
        os.execv(sys.executable, _checks(options.context, options.image, for_pytest))

    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        return _check_in_guest(network.IPV6 if options.ipv6 else network.IPV4, for_pytest)
    except (Failure, SandboxError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _checks(context: str, image: str, options: Sequence[str]) -> list[str]:
    folder = str(Path(__file__).with_name("checks"))
    return [
        sys.executable,
        "-m",
        "pytest",
        folder,
        "-v",
        f"--context={context}",
        f"--image={image}",
        *options,
    ]


def _check_in_guest(addresses: network.Network, for_pytest: Sequence[str]) -> int:
    host.require_tools()
    _step("Finding Kubernetes and Helm")
    kubernetes_binaries()
    helm_binary()
    _step("Building the guest's system")
    system = guest_system()
    with scratch() as work:
        _step("Building the image")
        image = build_image(_IMAGE, _CHECKOUT, work)
        _step("Starting the control plane")
        network.enter(addresses)
        shutil.rmtree(_LOGS, ignore_errors=True)
        with run_control_plane(work, _LOGS, addresses) as plane:
            _step(f"Booting the guest. The logs are in {_LOGS}")
            boot(plane, system, write_disk(work, system, plane, addresses, image))
            _step("Running the checks")
            context = plane.kubectl("config", "current-context").strip()
            # A proxy that the machine names is out of reach here.
            settings = {"KUBECONFIG": str(plane.kubeconfig), "NO_PROXY": "*", "no_proxy": "*"}
            status = subprocess.call(_checks(context, _IMAGE, for_pytest), env=os.environ | settings)
            _step("Cleaning up")
    return status


def _step(text: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _STARTED), 60)
    note(f"{minutes:2}:{seconds:02}  {text}")


sys.exit(main())
