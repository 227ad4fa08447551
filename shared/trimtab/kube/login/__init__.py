"""Which cluster to talk to, and as whom. The rules are those of client-go, and so of kubectl.

Where kubectl would prompt for a password or guess at a server, this refuses and names the cause.
"""

from trimtab.kube.login.credentials import Login

__all__ = ["Login"]
