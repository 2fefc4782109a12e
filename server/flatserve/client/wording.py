"""Puts gRPC's messages in plainer words. One that is not recognised is passed on as it is."""

import re
from collections.abc import Mapping

import grpc

from flatserve.errors import UnavailableError, error_of

_TOO_LARGE = re.compile(r"Received message larger than max \((\d+) vs\. (\d+)\)")
_PEER = re.compile(r"ipv[46]:\S+")
_DOUBT = "; the change may have been made"
_REFUSED = "Connection refused"
_NOT_CONNECTED = "failed to connect to all addresses|connections to all backends failing"
_PLAIN_CAUSES = (
    (_REFUSED, "the connection was refused"),
    ("connection attempt timed out|Timeout occurred", "it does not answer"),
    ("header with status: 50[234]", "its proxy has no server to pass the call to"),
    ("errors resolving|DNS resolution failed", "the name cannot be resolved"),
    (
        r"HTTP/?1\.x|Failed parsing HTTP/2|Expected SETTINGS frame",
        "it does not speak gRPC (is it the HTTP port?)",
    ),
    ("WRONG_VERSION_NUMBER", "it does not speak TLS"),
    (
        "CERTIFICATE_VERIFY_FAILED: (unable to get local issuer|self.signed)",
        "its certificate is not from an authority that we trust (give that one as the CA)",
    ),
    ("Hostname Verification Check failed", "its certificate is for another name"),
    (
        f"({_NOT_CONNECTED}).*(Socket closed|Connection reset|End of TCP stream)",
        "it hung up at once (is it the gRPC port, and does it need TLS or a client certificate?)",
    ),
)


def status_error(code: grpc.StatusCode, text: str, may_have_changed: bool) -> Exception:
    if code == grpc.StatusCode.UNKNOWN and text.endswith("header with status: 413"):
        text = (
            "a proxy refused a call this large: raise its limit (in nginx, client_max_body_size) "
            "along with the server's --max-message"
        )
    elif code == grpc.StatusCode.RESOURCE_EXHAUSTED and (sizes := _TOO_LARGE.search(text)):
        text = (
            f"a message of {sizes[1]} bytes is above the server's limit of {sizes[2]} bytes "
            "(--max-message)"
        )
    elif may_have_changed and code == grpc.StatusCode.ALREADY_EXISTS:
        text += "; it may be this very upload, since an earlier attempt lost its reply"
    elif may_have_changed:
        text += _DOUBT
    return error_of(code, text)


def outage_error(causes: Mapping[str, str], attempts: int, may_have_changed: bool) -> Exception:
    places = "; nor at ".join(f"{target}: {_plain(text)}" for target, text in causes.items())
    tries = f" (tried {attempts} times)" if attempts > 1 else ""
    doubt = _DOUBT if may_have_changed else ""
    return UnavailableError(f"no server is available at {places}{tries}{doubt}")


def better_cause(latest: str, earlier: str) -> str:
    """gRPC tells of one address of a name, and that ::1 refuses says nothing of 127.0.0.1."""
    peers = _PEER.findall(earlier)
    is_elsewhere = bool(peers) and peers != _PEER.findall(latest)
    return earlier if is_elsewhere and _REFUSED in latest and _REFUSED not in earlier else latest


def _plain(text: str) -> str:
    for pattern, cause in _PLAIN_CAUSES:
        if re.search(pattern, text):
            return cause
    return text.rpartition("last error: ")[2]
