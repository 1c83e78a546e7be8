"""Which TLS certificates we trust, and how to tell a certificate fault from a server that is down."""

import ssl

import truststore


def system_trust() -> ssl.SSLContext:
    """Return a context that trusts the system's certificate store, where a hospital's own authority is installed."""
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def certificate_fault(error: BaseException | None) -> str | None:
    """Return the fault in words, if a certificate is what caused this error."""
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            reason = str(getattr(error, "verify_message", None) or "it could not be verified").rstrip(".")
            return f"the server's TLS certificate is not trusted ({reason})"
        error = error.__cause__ or error.__context__
    return None
