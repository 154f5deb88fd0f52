"""The server's own certificate authority, for installations without a certificate or a proxy."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sealrun_server.home.folder import Folder, write_private
from sealrun_server.home.key_files import private_pem
from sealrun_server.home.settings import Settings
from sealrun_shared.errors import Invalid

_AUTHORITY_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Sealrun authority")])
_AUTHORITY_LIFE = timedelta(days=20 * 365)
# Apple's systems refuse a server certificate that is valid for more than 825 days.
_SERVER_LIFE = timedelta(days=800)
# For devices whose clocks are behind.
_BACKDATING = timedelta(days=7)
# A server certificate is used for a day, and this server's own clock may have been ahead when it was issued.
_SERVER_BACKDATING = _SERVER_LIFE / 2


def create_authority(folder: Folder, hostname: str) -> None:
    """It can vouch for this one host only, so adding it to a computer's trust store risks nothing else."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = _general_name(hostname)
    # A kind of name that no constraint mentions would be unconstrained.
    permitted: list[x509.GeneralName] = (
        [x509.IPAddress(ipaddress.ip_network(hostname)), x509.DNSName("invalid")]
        if isinstance(name, x509.IPAddress)
        else [name, x509.IPAddress(ipaddress.ip_network("0.0.0.0/32"))]
    )
    certificate = (
        _builder(_AUTHORITY_NAME, key, _AUTHORITY_LIFE, is_authority=True)
        .add_extension(x509.NameConstraints(permitted, None), critical=True)
        .sign(key, hashes.SHA256())
    )
    write_private(folder.keys / "ca.key", private_pem(key))
    write_private(folder.authority, certificate.public_bytes(serialization.Encoding.PEM))


def pinned_authority(folder: Folder, settings: Settings) -> bytes | None:
    """What invites carry, in DER. None where devices rely on their operating system's trust store."""
    path = folder.authority if settings.has_own_authority else settings.tls_authority
    if path is None:
        return None
    try:
        return x509.load_pem_x509_certificate(path.read_bytes()).public_bytes(serialization.Encoding.DER)
    except (OSError, ValueError) as error:
        raise Invalid(f"{path} is not a readable PEM certificate. Mend the setting tls_authority.") from error


def load_certificate(context: ssl.SSLContext, folder: Folder, settings: Settings) -> None:
    """Put the current certificate into a context: the admin's as it is on disk, or a newly issued one."""
    try:
        if settings.tls_certificate:
            context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
        else:
            if not folder.authority.exists():
                create_authority(folder, settings.hostname)
            _issue_server_certificate(folder, settings.hostname)
            context.load_cert_chain(folder.certificate)
    except OSError as error:
        raise Invalid(
            f"The TLS certificate cannot be loaded ({error}). "
            "tls_certificate and tls_key must name a PEM certificate chain and its unencrypted key."
        ) from error


def authority_for(folder: Folder, hostname: str) -> ec.EllipticCurvePrivateKey:
    """The key of the server's own authority, if that is whole and can vouch for this host."""
    try:
        authority = x509.load_pem_x509_certificate(folder.authority.read_bytes())
        signer = serialization.load_pem_private_key((folder.keys / "ca.key").read_bytes(), None)
        if (
            not isinstance(signer, ec.EllipticCurvePrivateKey)
            or signer.public_key() != authority.public_key()
        ):
            raise ValueError("its key is another's")
    except (OSError, ValueError) as error:
        raise Invalid(
            f"This server's certificate authority is damaged ({error}). Restore a backup, "
            f"or delete {folder.authority} and enrol the devices again."
        ) from error
    permitted = authority.extensions.get_extension_for_class(x509.NameConstraints).value.permitted_subtrees
    if not permitted or str(permitted[0].value).partition("/")[0] != str(_general_name(hostname).value):
        raise Invalid(
            f"This server's certificate authority cannot vouch for {hostname}. Put the earlier URL back, "
            f"set tls_certificate, or delete {folder.authority} and enrol the devices again."
        )
    return signer


def _issue_server_certificate(folder: Folder, hostname: str) -> None:
    signer, name = authority_for(folder, hostname), _general_name(hostname)
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Sealrun")])
    certificate = (
        _builder(subject, key, _SERVER_LIFE, is_authority=False)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
    )
    write_private(folder.certificate, private_pem(key) + certificate.public_bytes(serialization.Encoding.PEM))


def _builder(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta, *, is_authority: bool
) -> x509.CertificateBuilder:
    start = datetime.now(UTC) - (_BACKDATING if is_authority else _SERVER_BACKDATING)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(_AUTHORITY_NAME)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + life)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _general_name(hostname: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(hostname))
    except ValueError:
        return x509.DNSName(hostname.encode("idna").decode())
