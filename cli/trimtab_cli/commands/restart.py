"""`trimtab restart`."""

from trimtab_cli.options import Context, Kubeconfig, Namespace, TargetName


def restart(
    name: TargetName, namespace: Namespace = None, kubeconfig: Kubeconfig = None, context: Context = None
) -> None:
    """Restart every workload of a Render, or the one workload that is named."""
    from trimtab_cli import cluster, restarting

    cluster.run_on(name, restarting.restart, namespace, kubeconfig, context)
