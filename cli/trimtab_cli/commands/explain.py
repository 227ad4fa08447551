"""`trimtab explain`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from trimtab.fields.objects import key_of
from trimtab_cli.options import Context, Kubeconfig, Namespace, Output
from trimtab_cli.output import emit


def explain(
    name: Annotated[
        str, typer.Argument(metavar="KIND/NAME", help="A workload or a pod, such as deploy/web.")
    ],
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Tell who controls a workload, why its pods last restarted, and why they fail. It only reads."""
    from trimtab_cli import cluster
    from trimtab_cli.explain.account import account, headline
    from trimtab_cli.explain.facts import gather
    from trimtab_cli.terminal import show, text

    facts = cluster.run(
        lambda client: gather(client, namespace or client.namespace, name), kubeconfig, context
    )
    sections, summary = account(facts, datetime.now(UTC)), headline(facts.workload)
    if output is not None:
        told = {section.name: section.lines for section in sections}
        return emit({**key_of(facts.workload)._asdict(), "summary": summary, **told}, output)
    show(text((summary, "bold")))
    for section in sections:
        if section.lines:
            show(text(), text((section.title, "bold")), *(text("  ", line) for line in section.lines))
    return None
