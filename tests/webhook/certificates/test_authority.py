from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from trimtab_webhook.certificates.authority import BUNDLE, CA_KEY, CERTIFICATE, KEY, renewed

HOST = "trimtab-webhook.trimtab-system.svc"
START = datetime(2030, 1, 1, tzinfo=UTC)


def verify(serving, trusting, now, host=HOST):
    """Raises unless a client with the bundle of `trusting` accepts the certificate of `serving`."""
    store = Store(x509.load_pem_x509_certificates(trusting[BUNDLE]))
    verifier = PolicyBuilder().store(store).time(now).build_server_verifier(x509.DNSName(host))
    verifier.verify(x509.load_pem_x509_certificate(serving[CERTIFICATE]), [])


def changed(before, after):
    return {name for name in after if before[name] != after[name]}


@pytest.fixture
def fresh():
    return renewed({}, HOST, START, trusted=False)


def test_a_fresh_certificate_is_good_even_by_a_slow_clock(fresh):
    verify(fresh, fresh, START - timedelta(minutes=30))
    assert renewed(fresh, HOST, START + timedelta(days=200), trusted=True) == fresh


def test_an_ageing_certificate_is_renewed_under_the_same_ca(fresh):
    assert changed(fresh, renewed(fresh, HOST, START + timedelta(days=250), trusted=False)) == {
        CERTIFICATE,
        KEY,
    }


def test_a_ca_signs_only_while_it_is_trusted(fresh):
    del fresh[CA_KEY]
    joined = renewed(fresh, HOST, START, trusted=True)
    assert joined[CERTIFICATE] == fresh[CERTIFICATE]
    assert joined[BUNDLE].startswith(fresh[BUNDLE])
    assert renewed(joined, HOST, START + timedelta(days=1), trusted=False) == joined

    signed = renewed(joined, HOST, START, trusted=True)
    assert changed(joined, signed) == {CERTIFICATE, KEY}
    assert renewed(signed, HOST, START + timedelta(minutes=59), trusted=True) == signed

    done = renewed(signed, HOST, START + timedelta(minutes=61), trusted=True)
    assert done[BUNDLE] == joined[BUNDLE].removeprefix(fresh[BUNDLE])
    verify(done, done, START)


def test_for_25_years_replicas_and_api_servers_one_step_apart_trust_each_other(fresh):
    data, authorities = fresh, set()
    for day in range(0, 25 * 365, 20):
        now = START + timedelta(days=day)
        before, data = data, renewed(data, HOST, now, trusted=True)
        verify(before, data, now)
        verify(data, before, now)
        authorities.add(data[CA_KEY])
    assert len(authorities) == 4


@pytest.mark.parametrize("part", [BUNDLE, CA_KEY, CERTIFICATE, KEY])
@pytest.mark.parametrize("damage", ["empty", "garbage", "another's"])
def test_a_damaged_secret_is_mended(fresh, part, damage):
    others = renewed({}, HOST, START, trusted=False)
    damaged = fresh | {part: {"empty": b"", "garbage": b"\xff not PEM", "another's": others[part]}[damage]}
    mended = renewed(damaged, HOST, START, trusted=False)
    verify(mended, mended, START)
    assert mended[part] != damaged[part]
    assert renewed(mended, HOST, START, trusted=False) == mended


def test_certificates_that_expired_while_trimtab_was_down_are_replaced_at_once(fresh):
    now = START + timedelta(days=4000)
    data = renewed(fresh, HOST, now, trusted=False)
    verify(data, data, now)


def test_a_secret_copied_from_another_namespace_gets_the_right_name(fresh):
    host = "trimtab-webhook.elsewhere.svc"
    verify(renewed(fresh, host, START, trusted=False), fresh, START, host)
