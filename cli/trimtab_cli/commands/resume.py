"""`trimtab resume`."""

from trimtab_cli.options import Context, Kubeconfig, Namespace, TargetName


def resume(
    name: TargetName, namespace: Namespace = None, kubeconfig: Kubeconfig = None, context: Context = None
) -> None:
    """End a pause or a suspension, so that the Render is enforced again."""
    from trimtab_cli import cluster, pausing

    cluster.run_on(name, pausing.resume, namespace, kubeconfig, context)
