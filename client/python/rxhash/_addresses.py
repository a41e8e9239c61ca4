"""Where a Client's servers are, and how it proves itself to them."""

import ipaddress
import os
import re
import socket
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from urllib.parse import quote

from ._items import invalid
from ._values import Error

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. Without `ca`, gRPC's default authorities are trusted."""

    ca: FilePath | None = None
    _: KW_ONLY
    certificate: FilePath | None = None  # With `key`, our identity for mutual TLS.
    key: FilePath | None = None
    server_name: str | None = None  # What a server's certificate must name. By default, the host of its address.

    def read(self) -> tuple[bytes | None, bytes | None, bytes | None]:
        """The authorities, the key and the certificate. gRPC would report a faulty one as a failed connection."""
        if (self.certificate is None) != (self.key is None):
            raise invalid("mutual TLS needs both a certificate and its key")
        return (
            _read_pem(self.ca, "CERTIFICATE"),
            _read_pem(self.key, "PRIVATE KEY"),
            _read_pem(self.certificate, "CERTIFICATE"),
        )


def _read_pem(path: FilePath | None, kind: str) -> bytes | None:
    if path is None:
        return None
    text = Path(path).read_bytes()
    if f"{kind}-----".encode() not in text:
        raise invalid(f"{path} holds no {kind.lower()} in PEM form")
    return text


@dataclass(frozen=True)
class Address:
    text: str
    target: str  # As gRPC wants it.
    host: str  # "localhost" for a Unix socket.
    port: int | None

    def is_local(self) -> bool:
        try:
            ip = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host.lower() == "localhost"
        return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback

    def each_server(self) -> list["Address"]:
        """One for each server that the name stands for now. An IPv4 and an IPv6 address count as one server's."""
        if self.port is None:
            return [self]
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise Error("unavailable", f"cannot resolve {self.host}: {error}") from None
        hosts = sorted({str(entry[4][0]) for entry in found})
        ipv4, ipv6 = [host for host in hosts if ":" not in host], [f"[{host}]" for host in hosts if ":" in host]
        servers = [f"{host}:{self.port}" for host in max(ipv4, ipv6, key=len)]
        return [self] if len(servers) == 1 else [Address(it, f"dns:///{it}", self.host, self.port) for it in servers]


def _read_address(text: str) -> Address:
    if text.startswith("unix:") and text != "unix:":
        return Address(text, "unix:" + quote(os.path.abspath(text.removeprefix("unix:"))), "localhost", None)
    match = re.fullmatch(r"(?:([\w.-]+)|\[([0-9a-fA-F.]*:[0-9a-fA-F:.]+)\]):([0-9]{1,5})", text, re.ASCII)
    if not match or not 1 <= int(match[3]) <= 65535:
        raise invalid(f"server {text!r} is not HOST:PORT or unix:PATH")
    return Address(text, f"dns:///{text}", match[1] or match[2], int(match[3]))


def read_addresses(servers: str | Iterable[str]) -> list[Address]:
    addresses = [_read_address(text.strip()) for text in (servers.split(",") if isinstance(servers, str) else servers)]
    if not addresses:
        raise invalid("no server is named")
    return addresses


def check_token(token: str, addresses: list[Address], may_leave_machine: bool) -> None:
    if not re.fullmatch(r"[!-~]+", token):
        raise invalid("the token is empty, or has a character that is not printable ASCII")
    for address in addresses:
        if not (may_leave_machine or address.is_local()):
            raise invalid(
                f"without TLS, the token would cross the network to {address.text} in the clear; "
                "use TLS, or on a network that you trust give allow_insecure=True"
            )
