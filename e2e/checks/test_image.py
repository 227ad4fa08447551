"""What the image holds, as seen from inside a running container."""

PYTHON = "/opt/trimtab/bin/python"
MOST_MEGABYTES = 100


def test_starting_compiles_no_module(release):
    imports = "import trimtab_cli.main, trimtab_webhook.server, trimtab_controller.server"
    log = release.run_in("controller", "sh", "-c", f"{PYTHON} -v -c '{imports}' 2>&1")
    origins = [
        line.split()[-1].strip("'") for line in log.splitlines() if line.startswith("# code object from")
    ]

    assert any("/asyncio/" in origin for origin in origins)
    assert [origin for origin in origins if not origin.endswith(".pyc")] == []


def test_trimtabs_layer_is_slim(release):
    megabytes, _ = release.run_in("controller", "du", "--summarize", "--apparent-size", "-BMB", "/opt").split(
        "MB"
    )
    assert int(megabytes) <= MOST_MEGABYTES
