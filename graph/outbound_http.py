"""HTTP requests to URLs that users supply: only to public addresses, or to those in HITHERTO_ALLOWED_HOSTS."""

import http.client
import ipaddress
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from urllib.parse import SplitResult, quote, urldefrag, urlsplit

from graph.errors import InvalidInputError
from graph.model.allowed_hosts import IPAddress, parse_allowed_hosts
from graph.settings import get_settings

MAX_URL_LENGTH = 2_000
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_PROTOCOL_ASSIGNMENTS = ipaddress.ip_network("192.0.0.0/24")  # some Python versions treat most of this range as global


def is_public_address(address: IPAddress) -> bool:
    """Return whether `address` is public. IPv6 addresses that embed any IPv4 address are rejected."""
    if isinstance(address, ipaddress.IPv6Address) and (address not in _GLOBAL_UNICAST or address.sixtofour):
        return False
    return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS


def parse_http_url(url: str, *, max_length: int = MAX_URL_LENGTH) -> tuple[str, SplitResult]:
    """Return `url` without its fragment, and its parts."""
    with suppress(ValueError):
        parts = urlsplit(urldefrag(url.strip()).url)
        is_well_formed = parts.hostname and "@" not in parts.netloc and parts.port != 0 and parts.geturl().isprintable()
        if parts.scheme in ("http", "https") and is_well_formed and len(parts.geturl()) <= max_length:
            return parts.geturl(), parts
    raise InvalidInputError(
        f"url must be an http or https URL of at most {max_length} characters, with no user name or password."
    )


def get_host_and_port(parts: SplitResult) -> tuple[str, int]:
    """Return the host in ASCII, and the port or the scheme's default. A malformed host raises `UnicodeError`."""
    return (parts.hostname or "").encode("idna").decode(), parts.port or (443 if parts.scheme == "https" else 80)


def resolve_allowed_addresses(host: str, port: int) -> list[IPAddress]:
    """Resolve `host`, and raise `InvalidInputError` unless each address is public or allowed by the operator.

    Connect only to the returned addresses, since a second lookup can give others. A failed lookup raises `OSError`.
    """
    address_infos = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = [ipaddress.ip_address(address_info[4][0]) for address_info in address_infos]
    allowed_hosts = parse_allowed_hosts(get_settings().allowed_hosts)
    for address in addresses:
        if not (is_public_address(address) or any(entry.matches(host, address, port) for entry in allowed_hosts)):
            raise InvalidInputError(
                f"{host} is not on the public internet, and HITHERTO_ALLOWED_HOSTS does not list it. "
                "This server's operator can add it there."
            )
    return addresses


@contextmanager
def open_response(
    parts: SplitResult,
    deadline: float,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
) -> Iterator[http.client.HTTPResponse]:
    """Send one request and yield its response. Redirects are not followed. `deadline` is a `time.monotonic` value.

    A network failure raises `OSError`, `ValueError` or `http.client.HTTPException`. At `deadline` the socket is shut
    down, which can truncate a body without an error.
    """
    host, port = get_host_and_port(parts)
    addresses, is_https = resolve_allowed_addresses(host, port), parts.scheme == "https"
    connection = http.client.HTTPConnection(host, port)
    connection.default_port = 443 if is_https else 80
    with closing(connection):
        connection.sock = _connect_socket(addresses, port, deadline)
        with _enforce_deadline(connection.sock, deadline):
            if is_https:
                connection.sock = ssl.create_default_context().wrap_socket(connection.sock, server_hostname=host)
            target = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe="%/?:@!$&'()*+,;=[]")
            connection.request(method, target, body, {"User-Agent": "Hitherto", **(headers or {})})
            with connection.getresponse() as response:
                yield response


def _connect_socket(addresses: list[IPAddress], port: int, deadline: float) -> socket.socket:
    def get_remaining_seconds() -> float:
        return max(deadline - time.monotonic(), 0.001)

    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((str(address), port), get_remaining_seconds() / 4)
    return socket.create_connection((str(addresses[-1]), port), get_remaining_seconds())


@contextmanager
def _enforce_deadline(sock: socket.socket, deadline: float) -> Iterator[None]:
    """Shut `sock` down at `deadline`.

    A socket timeout restarts with every byte, so a slow server could block it indefinitely.
    """

    def shut_down_socket() -> None:
        with suppress(OSError):
            duplicate_socket.shutdown(socket.SHUT_RDWR)

    sock.settimeout(None)
    with sock.dup() as duplicate_socket:  # TLS takes ownership of the original socket
        timer = threading.Timer(max(deadline - time.monotonic(), 0), shut_down_socket)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
