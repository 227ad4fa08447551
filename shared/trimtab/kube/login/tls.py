"""TLS that trusts what Go trusts."""

import ssl
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from trimtab.errors import InvalidInput


class _NamingContext(ssl.SSLContext):
    """aiohttp has `server_hostname` for this, but aiohttp-socks does not pass it on."""

    server_name = ""

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*args, **options)


@dataclass(frozen=True)
class Tls:
    authority: bytes | None = None
    """PEM. With None, the system's authorities are trusted."""
    insecure: bool = False
    server_name: str = ""
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)

    @cached_property
    def context(self) -> ssl.SSLContext:
        # Not create_default_context: from Python 3.13 on, it refuses authorities that lack optional extensions.
        context = _NamingContext(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = self.server_name
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an authority need not be a root
        context.hostname_checks_common_name = False
        if self.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif self.authority is None:
            context.load_default_certs()
        else:
            try:
                context.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                raise InvalidInput("the certificate authority is not a certificate in PEM") from None
        if self.certificate:
            self._present_certificate(context)
        return context

    def _present_certificate(self, context: ssl.SSLContext) -> None:
        try:
            with TemporaryDirectory() as private:  # ssl reads a key only from a file
                pair = Path(private, "pair.pem")
                pair.write_bytes(self.certificate + b"\n" + self.key)
                context.load_cert_chain(pair, password="")  # or OpenSSL would prompt for one
        except ssl.SSLError:
            raise InvalidInput("the client certificate and key are not a pair in unencrypted PEM") from None
        except OSError:
            raise InvalidInput("a client certificate needs a writable folder in $TMPDIR") from None
