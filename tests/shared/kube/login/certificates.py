"""Certificates with no optional extension, like those of many older clusters."""

import base64
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Certificate:
    """An authority, unless it has an `issuer` and is not told to be one."""

    def __init__(self, name, issuer=None, *, authority=False):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        signer, now, day = issuer or self, datetime.now(UTC), timedelta(days=1)
        names = [x509.DNSName(name), x509.IPAddress(ip_address("127.0.0.1"))]
        builder = (
            x509.CertificateBuilder(signer._name, self._name, self._key.public_key(), 1, now - day, now + day)
            .add_extension(x509.BasicConstraints(authority or not issuer, None), critical=False)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
        )
        pem = serialization.Encoding.PEM
        self.pem = builder.sign(signer._key, hashes.SHA256()).public_bytes(pem).decode()
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        self.key = self._key.private_bytes(pem, *plain).decode()

    def save(self, stem):
        files = stem.with_suffix(".crt"), stem.with_suffix(".key")
        for file, text in zip(files, (self.pem, self.key), strict=True):
            file.write_text(text)
        return tuple(map(str, files))


def encoded(text):
    return base64.b64encode(text.encode()).decode()


ROOT = Certificate("root")
INTERMEDIATE = Certificate("intermediate", ROOT, authority=True)
