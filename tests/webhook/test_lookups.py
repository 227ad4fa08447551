"""What admission reads from its cluster."""

from tests.support import build
from tests.support.background import Background
from trimtab.admission import Context
from trimtab.admission.config_digest import fingerprint
from trimtab.fields.objects import key_of
from trimtab_webhook import lookups


def test_a_large_config_map_is_digested_once_for_each_version(plain_api, plain_namespace, monkeypatch):
    digested = []
    monkeypatch.setattr(lookups, "fingerprint", lambda *args: digested.append(args) or fingerprint(*args))
    api = plain_api.within(plain_namespace)
    config = api.create(build.config_map(data={f"key-{number}": "1" for number in range(1000)}))
    with Background() as loop:
        reader = lookups.ClusterLookups(
            loop.connect(api.plane.kubeconfig), Context(), None, reads_workloads=True
        )

        def digests():
            reads = [loop.start(reader._get(key_of(config))) for _ in range(5)]
            return {read.result(90)["digests"] for read in reads}

        before = digests() | digests()
        api.patch(config, {"data": {"key-0": "2"}})
        after = digests()
    assert (len(before), len(before | after), len(digested)) == (1, 2, 2)
