"""Mutual TLS for one run's scheduler, workers and client."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from distributed import Security


@dataclass(frozen=True)
class Credentials:
    """Each as PEM text."""

    certificate: str
    key: str


def fresh_credentials() -> Credentials:
    """A self-signed certificate and its key.

    Dask's own take a twentieth of a second to make, and a node whose clock is behind ours refuses them.
    """
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "hpcluq")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=365),
    ).sign(key, hashes.SHA256())
    return Credentials(
        certificate.public_bytes(Encoding.PEM).decode(),
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
    )


def mutual_tls(certificate: str, key: str) -> Security:
    """Each is PEM text, or the path of a file that holds it."""
    roles = {
        f"tls_{role}_{kind}": value
        for role in ("client", "scheduler", "worker")
        for kind, value in (("cert", certificate), ("key", key))
    }
    return Security(require_encryption=True, tls_ca_file=certificate, **roles)
