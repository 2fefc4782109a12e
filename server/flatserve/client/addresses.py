"""Servers' addresses as people give them. gRPC would only fail to resolve a bad one."""

import ipaddress
import re
from collections.abc import Iterable

from flatgraph import InvalidArgumentError
from flatgraph.errors import quoted
from flatserve.endpoints import DEFAULT_PORT

_TLS_PORT = 443
_GRPC_TARGET = re.compile(r"(dns:/|unix:|unix-abstract:|ipv4:|ipv6:)(?!\d+$)[ -~]+")
_SCHEME = re.compile(r"^(dns:(//[^/]*)?/|ipv[46]:)")  # with the DNS server, if it names one
_HOST_AND_PORT = re.compile(r"(\[[^\]]+\]|[\w.-]+)(?::([^:]*))?", re.ASCII)


def targets_of(addresses: str | Iterable[str], tls: bool) -> list[str]:
    texts = [addresses] if isinstance(addresses, str) else addresses
    parts = [part.strip() for text in texts for part in text.split(",") if part.strip()]
    if not parts:
        raise InvalidArgumentError("no server's address is given")
    return [_target(part, _TLS_PORT if tls else DEFAULT_PORT) for part in parts]


def may_gain_addresses(target: str) -> bool:
    match = _HOST_AND_PORT.fullmatch(target)
    if match is None or _GRPC_TARGET.fullmatch(target):
        return target.startswith("dns:")
    return match[1] != "localhost" and not _is_ip(match[1].strip("[]"))


def is_local(target: str) -> bool:
    """Whether it plainly names this machine. No name is looked up."""
    if _GRPC_TARGET.fullmatch(target) and target.startswith("unix"):
        return True
    addresses = _SCHEME.sub("", target).split(",")
    return all(_is_local_host(_host_of(address)) for address in addresses)


def _host_of(address: str) -> str:
    match = _HOST_AND_PORT.fullmatch(address)
    return match[1].strip("[]") if match else address


def _is_local_host(host: str) -> bool:
    if not _is_ip(host):
        return host.lower().removesuffix(".").rpartition(".")[2] == "localhost"
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    # A server that listens on all addresses announces 0.0.0.0 or ::, and those lead here too.
    return address.is_loopback or address.is_unspecified


def _target(address: str, default_port: int) -> str:
    if _GRPC_TARGET.fullmatch(address):
        return address
    match = _HOST_AND_PORT.fullmatch(address)
    if "://" in address:
        fault = "write HOST:PORT, with no scheme"
    elif match is None or match[1].isdigit() or (match[1][0] == "[" and not _is_ip(match[1][1:-1])):
        fault = f"write HOST:PORT, such as localhost:{DEFAULT_PORT} or [::1]:{DEFAULT_PORT}"
    elif match[2] is None:
        return f"{address}:{default_port}"
    elif re.fullmatch(r"[0-9]{1,5}", match[2]) and 0 < int(match[2]) < 2**16:
        return address
    else:
        fault = "a port is a number from 1 to 65535"
    raise InvalidArgumentError(f"{quoted(address)} is not a server's address: {fault}")


def _is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
