"""Unless a file has its own `api`, scans run on `control_plane`, which has no Trimtab and no node."""

import pytest


@pytest.fixture
def api(plain_api, plain_namespace):
    return plain_api.within(plain_namespace)


@pytest.fixture
def scan(trimtab, api):
    """Runs a scan of the test's namespace, with no watch unless the flags ask for one."""

    def run(*flags, output="json", kubeconfig=api.plane.kubeconfig, code=None):
        formatted = ["-o", output] if output else []
        where = ["--kubeconfig", kubeconfig, "-n", api.namespace]
        return trimtab("scan", *where, "--watch-for=0", *formatted, *flags, code=code)

    return run


@pytest.fixture
def found(scan):
    """The findings of a scan that could read everything, as `{"TYPE KIND/NAME": {path: writer}}`."""

    def run(*flags):
        done = scan(*flags)
        assert done.code in (0, 1), done.err
        assert done.code == bool(done.json["findings"])
        # Other tests of the session leave kinds behind that cannot be served.
        assert [
            each for each in done.json["unread"] if "namespace" in each["what"] or "Helm" in each["what"]
        ] == []
        return {
            f"{each['type']} {each['kind']}/{each['name']}": {
                it["path"]: it["writer"] for it in each["fields"]
            }
            for each in done.json["findings"]
        }

    return run
