"""`trimtab history`."""

from functools import partial

from trimtab_cli.options import Context, Kubeconfig, Namespace, Output, TargetName


def history(
    name: TargetName,
    output: Output = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List a Render's last releases, and how each ended."""
    from trimtab_cli import cluster, releases

    cluster.run_on(name, partial(releases.show_history, output=output), namespace, kubeconfig, context)
