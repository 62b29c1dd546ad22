"""A deployment's certificates and node keys."""

import base64
import datetime
import ipaddress
from collections.abc import Sequence
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PEM = serialization.Encoding.PEM


def server_certificates(hosts: Sequence[str], days: int) -> tuple[bytes, bytes, bytes]:
    """A CA's certificate, and the certificate and key that it signed for `hosts`.

    The CA's own key is thrown away, so nobody can ever sign a second server.
    """
    authority, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    issuer = _name(f"hero_flwr CA {x509.random_serial_number() % 16**8:08x}")

    def sign(subject: x509.Name, public: ec.EllipticCurvePublicKey, *extra: x509.ExtensionType) -> bytes:
        now, is_ca = datetime.datetime.now(datetime.UTC), subject == issuer
        start, end = now - datetime.timedelta(days=1), now + datetime.timedelta(days=days)
        builder = x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), start, end)
        usage = x509.KeyUsage(not is_ca, False, False, False, False, is_ca, is_ca, False, False)
        for extension in (x509.BasicConstraints(is_ca, 0 if is_ca else None), usage):
            builder = builder.add_extension(extension, critical=True)
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key())
        for other in (x509.SubjectKeyIdentifier.from_public_key(public), signer, *extra):
            builder = builder.add_extension(other, critical=False)
        return builder.sign(authority, hashes.SHA256()).public_bytes(PEM)

    names = x509.SubjectAlternativeName([_host(host) for host in dict.fromkeys(hosts)])
    leaf = sign(
        _name("hero_flwr server"), key.public_key(), names, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    )
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return sign(issuer, authority.public_key()), leaf, private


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
