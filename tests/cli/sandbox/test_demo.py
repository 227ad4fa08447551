"""`make demo` itself runs in CI. This shows that it can fail."""

from examples.demo.scenes import apply_the_shop, deletion
from examples.demo.stage import Stage, perform


def test_the_demo_fails_when_trimtab_does_not_do_its_part(sandbox, namespace, capsys):
    stage = Stage(sandbox.plane, sandbox.controller.program, namespace)
    assert perform(stage, [apply_the_shop, deletion]) == 0

    sandbox.controller.stop()
    stage.patience = 1
    assert perform(stage, [deletion]) == 1
    assert "✗ a new Service exists: absent, but expected True" in capsys.readouterr().out
