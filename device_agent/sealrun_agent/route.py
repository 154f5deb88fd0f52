"""The way to the server: which proxy is used, and which certificates are trusted."""

import asyncio
import codecs
import re
import ssl
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from sealrun_agent.identity import Identity
from sealrun_shared import limits
from sealrun_shared.errors import Invalid
from sealrun_shared.invite import is_loopback

_PROXY = re.compile(
    r"(?:(?P<scheme>[a-z0-9]+)://)?(?:(?P<account>.*)@)?"
    r"(?P<host>[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-f:]+\])(?::(?P<port>\d{1,5}))?/?",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class Proxy:
    """Printed without its credentials."""

    host: str
    port: int
    account: tuple[str, str] | None = field(repr=False)

    @classmethod
    def parse(cls, text: str, source: str = "--proxy") -> Self:
        """No message repeats the text, which may hold a password."""
        parts = _PROXY.fullmatch(text.strip().strip("\"'"))
        if parts and (parts["scheme"] or "http").lower() != "http":
            raise Invalid(f"{source} names a kind of proxy that is not supported. Give an http:// one.")
        if not parts or not text.strip().isprintable() or not 0 < int(parts["port"] or 80) < 2**16:
            raise Invalid(
                f"{source} is not a proxy's address. Write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT. "
                "A PAC file cannot be used: give the proxy that it names."
            )
        user, _, password = map(unquote, (parts["account"] or "").partition(":"))
        if ":" in user:
            raise Invalid(f"{source} has a colon in its user name, which Basic authentication cannot carry.")
        return cls(parts["host"], int(parts["port"] or 80), (user, password) if user or password else None)

    @property
    def secret_url(self) -> str:
        account = ":".join(quote(part, safe="") for part in self.account) + "@" if self.account else ""
        return f"http://{account}{self}"

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class NetworkOptions:
    """What `--proxy`, `--proxy-file` and `--ca-file` say."""

    proxy: Proxy | None = None
    authorities: tuple[bytes, ...] = ()

    @classmethod
    def read(cls, proxy: str | None, ca_file: str | None, proxy_file: str | None = None) -> Self:
        chosen = _read_proxy(Path(proxy_file)) if proxy_file else Proxy.parse(proxy) if proxy else None
        return cls(chosen, read_authorities(Path(ca_file)) if ca_file else ())

    def not_in_force(self, identity: Identity) -> list[str]:
        differs = {
            "--proxy": self.proxy and self.proxy.secret_url != identity.proxy,
            "--ca-file": self.authorities and self.authorities != identity.extra_authorities,
        }
        return [option for option, is_different in differs.items() if is_different]


@dataclass(frozen=True)
class Route:
    url: str
    tls: ssl.SSLContext | None
    chosen_proxy: Proxy | None

    @classmethod
    def of(cls, identity: Identity) -> Self:
        tls = tls_context(identity.url, identity.authority, identity.extra_authorities)
        proxy = Proxy.parse(identity.proxy, "The proxy in identity.json") if identity.proxy else None
        return cls(identity.url, tls, proxy)

    async def proxy(self) -> Proxy | None:
        """Asked for each connection, because a laptop's setting changes as it roams."""
        if self.chosen_proxy or is_loopback(urlsplit(self.url).hostname or ""):
            return self.chosen_proxy
        # The system's list of exceptions may need a name lookup.
        return await asyncio.to_thread(system_proxy, self.url)


def system_proxy(url: str) -> Proxy | None:
    address = urllib.request.getproxies().get("https")
    if not address or urllib.request.proxy_bypass(urlsplit(url).netloc):
        return None
    return Proxy.parse(address, "HTTPS_PROXY, or the system's proxy setting,")


def tls_context(url: str, authority: bytes | None, extra: tuple[bytes, ...]) -> ssl.SSLContext | None:
    """Trusts the invite's authority where there is one, else the operating system's store, and the extra ones."""
    if urlsplit(url).scheme == "http":
        return None
    if authority is None:
        import truststore

        context: ssl.SSLContext = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            context.load_verify_locations(cadata=authority)
        except (ssl.SSLError, ValueError) as error:
            raise Invalid(
                "The invite's certificate authority cannot be read. "
                "Make a new invite with `sealrun device invite`."
            ) from error
    if extra:
        context.load_verify_locations(cadata=b"".join(extra))
        # An inspecting proxy's authority is often not a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _read_proxy(path: Path) -> Proxy:
    try:
        with path.open("rb") as file:
            data = file.read(4 * limits.KIB)
    except OSError as error:
        raise Invalid(f"--proxy-file cannot be read: {error.strerror}. Check the path.") from error
    # Windows PowerShell writes UTF-16.
    encoding = "utf-16" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig"
    return Proxy.parse(data.decode(encoding, "replace"), "--proxy-file")


def read_authorities(path: Path) -> tuple[bytes, ...]:
    """The certificates in a PEM or DER file, each in DER."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        with path.open("rb") as file:
            data = file.read(limits.MIB + 1)
    except OSError as error:
        raise Invalid(f"--ca-file {path} cannot be read: {error.strerror}. Check the path.") from error
    if len(data) > limits.MIB:
        raise Invalid(f"--ca-file {path} is over 1 MiB. Give only the proxy's authority.")
    try:
        is_pem = b"-----BEGIN" in data
        found = x509.load_pem_x509_certificates(data) if is_pem else [x509.load_der_x509_certificate(data)]
    except (ValueError, x509.InvalidVersion) as error:
        raise Invalid(
            f"--ca-file {path} holds no readable certificate. Export the authority as DER, "
            "or as PEM (Base-64) saved in UTF-8 and not UTF-16."
        ) from error
    return tuple(certificate.public_bytes(Encoding.DER) for certificate in found)
