"""The commands as `trimtab --help` lists them: grouped by task, with plumbing last, and each with its examples.

Each command is the function NAME in `trimtab_cli.commands.NAME`.
"""

SECTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "Find drift, with nothing installed": {
        "scan": ("trimtab scan -A", "trimtab scan -n shop --watch-for 0 -o html > report.html"),
        "check": ("trimtab check -f crd.yaml -f sample.yaml -- ./bin/manager",),
    },
    "Keep an application true": {
        "follow": ("trimtab follow shop", "trimtab follow --all -n shop --mode Report --yes"),
        "wrap": ("trimtab wrap shop -f manifests | kubectl apply --server-side -f -",),
        "diff": ("trimtab wrap shop -f manifests | trimtab diff -f -", "trimtab diff -f new --against old"),
        "rbac": (
            "trimtab rbac -f render.yaml | kubectl apply -f -",
            "trimtab rbac shop --service-account shop-keeper",
        ),
    },
    "See what is wrong": {
        "status": ("trimtab status -A", "trimtab status shop --wait"),
        "explain": ("trimtab explain deploy/web",),
        "history": ("trimtab history shop", "trimtab history shop --diff 3"),
        "loops": ("trimtab loops -A",),
    },
    "Step in": {
        "restart": ("trimtab restart deploy/web --wait",),
        "pause": ("trimtab pause shop --for 2h", "trimtab pause deploy/web --only --reason 'hot fix'"),
        "resume": ("trimtab resume shop",),
        "rollback": ("trimtab rollback shop --dry-run", "trimtab rollback shop --to 3"),
        "approve": ("trimtab approve shop",),
        "release": ("trimtab release shop",),
    },
    "Look after Trimtab": {
        "sandbox": ("trimtab sandbox --dir .sandbox",),
        "doctor": ("trimtab doctor",),
        "uninstall": ("trimtab uninstall --dry-run",),
        "completion": ("trimtab completion bash >> ~/.bash_completion",),
    },
    "Plumbing": {
        "normalize": ("trimtab normalize -f web.yaml",),
        "review": ("trimtab review -f new.yaml --old old.yaml",),
        "webhook": ("trimtab webhook --offline --port 8099",),
        "controller": ("trimtab controller --shard blue --selector team=blue",),
    },
}
COMMANDS = {name: section for section, commands in SECTIONS.items() for name in commands}


def examples_for_help(name: str) -> str:
    """Each is a paragraph, since Typer joins the lines of one."""
    return "\n\n".join(f"Example: {example}" for example in SECTIONS[COMMANDS[name]][name])
