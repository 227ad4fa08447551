"""`trimtab pause`."""

from functools import partial
from typing import Annotated

import typer

from trimtab.errors import InvalidInput
from trimtab.render.pauses import LONGEST_REASON
from trimtab_cli.durations import parse_duration
from trimtab_cli.options import Context, Kubeconfig, Namespace, TargetName


def pause(
    name: TargetName,
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="Such as 30m, 2h or 1d.")] = "1h",
    only: Annotated[
        bool, typer.Option("--only", help="Pause the child that is named, and not its siblings.")
    ] = False,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for whoever sees the pause.")] = "",
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Let edits to a Render's children stand for a while. Drift is still reported."""
    from trimtab_cli import cluster, pausing

    if len(reason) > LONGEST_REASON or not reason.isprintable():
        raise InvalidInput(f"--reason must be one line of at most {LONGEST_REASON} characters. Shorten it.")
    work = partial(pausing.pause, duration=parse_duration(duration, "--for"), reason=reason, only=only)
    cluster.run_on(name, work, namespace, kubeconfig, context)
