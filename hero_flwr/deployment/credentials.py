"""A deployment's certificates and node keys."""

import base64
import codecs
import datetime
import hashlib
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PEM = serialization.Encoding.PEM
AUTHORITY_DAYS = 7305
_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)


@dataclass(frozen=True)
class Authority:
    """The certificate authority that sites trust. Whoever has its key can pass for the server."""

    certificate: bytes
    key: bytes

    @classmethod
    def new(cls, days: int) -> Self:
        """It outlasts a certificate of `days`, so that sites need not be given another."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name(f"hero_flwr CA {x509.random_serial_number() % 16**8:08x}")
        return cls(_sign(name, key, name, key.public_key(), max(days, AUTHORITY_DAYS)), _private_bytes(key))

    def sign_server(self, hosts: Sequence[str], days: int) -> tuple[bytes, bytes]:
        """A new certificate and its key. Raises ValueError if the authority's own two files are no pair."""
        signer, issuer = (
            serialization.load_pem_private_key(self.key, None),
            x509.load_pem_x509_certificate(self.certificate),
        )
        if not isinstance(signer, ec.EllipticCurvePrivateKey) or signer.public_key() != issuer.public_key():
            raise ValueError("the key is not the certificate's")
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([_host(host) for host in dict.fromkeys(hosts)])
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        leaf = _sign(issuer.subject, signer, _name("hero_flwr server"), key.public_key(), days, names, usage)
        return leaf, _private_bytes(key)


def server_certificates(hosts: Sequence[str], days: int) -> tuple[bytes, bytes, bytes]:
    """A new authority's certificate, and the certificate and key that it signed for `hosts`."""
    authority = Authority.new(days)
    return authority.certificate, *authority.sign_server(hosts, days)


def expiry(certificate: bytes) -> datetime.datetime:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc


def _sign(
    issuer: x509.Name,
    signer: ec.EllipticCurvePrivateKey,
    subject: x509.Name,
    public: ec.EllipticCurvePublicKey,
    days: int,
    *extra: x509.ExtensionType,
) -> bytes:
    now, is_ca = datetime.datetime.now(datetime.UTC), subject == issuer
    start, end = now - datetime.timedelta(days=1), now + datetime.timedelta(days=days)
    builder = x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), start, end)
    usage = x509.KeyUsage(not is_ca, False, False, False, False, is_ca, is_ca, False, False)
    for extension in (x509.BasicConstraints(is_ca, 0 if is_ca else None), usage):
        builder = builder.add_extension(extension, critical=True)
    signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    for other in (x509.SubjectKeyIdentifier.from_public_key(public), signed_by, *extra):
        builder = builder.add_extension(other, critical=False)
    return builder.sign(signer, hashes.SHA256()).public_bytes(PEM)


def _private_bytes(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def node_key() -> bytes:
    """A private key of the kind that a SuperNode takes."""
    key = ec.generate_private_key(ec.SECP384R1())
    return key.private_bytes(PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())


def public_key(private: bytes) -> bytes:
    """The public half, in the form in which Flower registers and presents it."""
    key: Any = serialization.load_ssh_private_key(private, None)
    return bytes(key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo))


def key_header(public: bytes) -> bytes:
    """The value of the header `flwr-public-key` in a SuperNode's requests."""
    return base64.b64encode(public)


def read_public_key(text: bytes) -> bytes:
    """From PEM or from OpenSSH's one line, in Flower's form. Raises ValueError for anything but a site's public key."""
    text = text.removeprefix(codecs.BOM_UTF8).strip()
    load = serialization.load_ssh_public_key if text.startswith(b"ecdsa-") else serialization.load_pem_public_key
    key = load(text)
    if not isinstance(key, ec.EllipticCurvePublicKey) or not isinstance(key.curve, _CURVES):
        raise ValueError("it is not on one of NIST's elliptic curves")
    return key.public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def fingerprint(public: bytes) -> str:
    """Short enough for two operators to compare by telephone."""
    return hashlib.sha256(public).hexdigest()[:32]
