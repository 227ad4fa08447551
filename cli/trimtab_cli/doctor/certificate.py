"""Would the API server accept the webhook's certificate, and for how much longer?"""

from base64 import b64decode
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from trimtab import names
from trimtab.fields.objects import Object, dig
from trimtab.fields.times import format_time
from trimtab_cli.doctor.finding import Finding, Verdict

_RENEW = f"Delete the Secret {names.TLS_SECRET}: the webhook, or cert-manager, then issues a new one."
_INJECT = "The webhook injects it when it runs, or cert-manager's cainjector does. Read the log of that one."
_SHORT = timedelta(days=7)


def judge_certificate(secret: Object | None, configuration: Object, host: str, now: datetime) -> Finding:
    chain = _certificates(dig(secret, "data", "tls.crt"))
    if not chain:
        remedy = (
            _RENEW if secret else "The webhook makes it when it starts, or cert-manager does. Read its log."
        )
        return Finding(Verdict.FAILED, f"the Secret {names.TLS_SECRET} holds no certificate", remedy)
    serving, expiry = chain[0], format_time(chain[0].not_valid_after_utc)
    if not serving.not_valid_before_utc <= now <= serving.not_valid_after_utc:
        start = format_time(serving.not_valid_before_utc)
        return Finding(Verdict.FAILED, f"valid only from {start} to {expiry}", _RENEW)
    if host not in _hosts(serving):
        return Finding(Verdict.FAILED, f"not issued for {host}", _RENEW)
    for webhook in configuration.get("webhooks") or ():
        authorities = _certificates(dig(webhook, "clientConfig", "caBundle"))
        if not any(_issued(certificate, authority) for certificate in chain for authority in authorities):
            return Finding(Verdict.FAILED, f"the caBundle of {webhook['name']} lacks its issuer", _INJECT)
    if serving.not_valid_after_utc - now < _SHORT:
        return Finding(Verdict.WARNING, f"it expires at {expiry} and has not been renewed yet", _RENEW)
    return Finding(Verdict.OK, f"trusted by the API server, valid until {expiry}")


def _certificates(encoded: str | None) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(b64decode(encoded or ""))
    except ValueError:
        return []


def _hosts(certificate: x509.Certificate) -> list[str]:
    try:
        alternatives = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        return []
    return alternatives.value.get_values_for_type(x509.DNSName)


def _issued(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True
