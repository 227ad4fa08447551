"""`trimtab approve`."""

from trimtab_cli.options import Context, Kubeconfig, Namespace, TargetName


def approve(
    name: TargetName, namespace: Namespace = None, kubeconfig: Kubeconfig = None, context: Context = None
) -> None:
    """Let a release that waits for approval prune its children. It holds for that generation only."""
    from trimtab_cli import cluster, releases

    cluster.run_on(name, releases.approve, namespace, kubeconfig, context)
