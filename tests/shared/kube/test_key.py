import pytest

from tests.support import build
from trimtab.errors import InvalidInput
from trimtab.kube import digest_key


def test_programs_that_start_together_get_one_key_and_keep_it(loop, client, admin):
    together = [loop.start(digest_key(client, admin.namespace)) for _ in range(5)]
    (key,) = {asking.result(90) for asking in together}
    assert len(key) == 32
    assert loop.run(digest_key(client, admin.namespace)) == key


def test_a_secret_without_the_key_is_not_taken_for_an_empty_key(loop, client, admin):
    admin.create(build.secret("trimtab-digest-key", {"other": "x"}))
    with pytest.raises(InvalidInput, match=r"has no data\.key"):
        loop.run(digest_key(client, admin.namespace))
