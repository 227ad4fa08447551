"""What the two programs need of the operating system: a port, and enough open files."""

import socket
from contextlib import suppress

from trimtab.errors import InvalidInput

_EVERY_ADDRESS = ("::", "")


def listen(host: str, port: int) -> socket.socket:
    """`::` is every address that the machine has, of either family: a chart cannot know a pod's."""
    try:
        if host not in _EVERY_ADDRESS:
            return socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        if socket.has_dualstack_ipv6():
            return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(("", port))  # a kernel without IPv6
    except OSError as error:
        raise InvalidInput(
            f"cannot listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
        ) from None


def allow_all_open_files() -> None:
    """Each watch and each caller holds a socket, and containerd 2 starts a process with room for 1,024."""
    import resource  # not on Windows, where the rest of the command line still works

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS can report a hard limit that it will not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
