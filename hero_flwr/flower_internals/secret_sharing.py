"""The key agreement, encryption and secret sharing of Flower's SecAgg+, with every key as bytes."""

from cryptography.hazmat.primitives.asymmetric import ec
from flwr.common.secure_aggregation.crypto.shamir import combine_shares, create_shares
from flwr.common.secure_aggregation.crypto.symmetric_encryption import decrypt, encrypt, generate_shared_key
from flwr.supercore.primitives.asymmetric import bytes_to_public_key, generate_key_pairs, public_key_to_bytes

__all__ = ["agreed_key", "combine_shares", "create_shares", "decrypt", "encrypt", "key_pair", "load_private_key"]

PRIVATE_KEY_BYTES = 48


def key_pair() -> tuple[bytes, bytes]:
    """The private key is its bare number, which is a sixth of the bytes to share that its PEM text would be."""
    private, public = generate_key_pairs()
    return private.private_numbers().private_value.to_bytes(PRIVATE_KEY_BYTES), public_key_to_bytes(public)


def load_private_key(private: bytes) -> ec.EllipticCurvePrivateKey:
    return ec.derive_private_key(int.from_bytes(private), ec.SECP384R1())


def agreed_key(private: ec.EllipticCurvePrivateKey, public: bytes) -> bytes:
    """32 bytes in URL-safe base64, as `encrypt` takes them."""
    return generate_shared_key(private, bytes_to_public_key(public))
