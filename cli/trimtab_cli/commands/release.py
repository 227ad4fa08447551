"""`trimtab release`."""

from trimtab_cli.options import Context, Kubeconfig, Namespace, TargetName


def release(
    name: TargetName, namespace: Namespace = None, kubeconfig: Kubeconfig = None, context: Context = None
) -> None:
    """Delete a Render and leave all its children running, with no mark of Trimtab on them."""
    from trimtab_cli import cluster, orphaning

    cluster.run_on(name, orphaning.release, namespace, kubeconfig, context)
