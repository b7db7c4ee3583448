"""The syntax of HITHERTO_ALLOWED_HOSTS: host names, `*.domain`, IP addresses and CIDR ranges, with optional ports."""

import ipaddress
import re
from dataclasses import dataclass
from functools import cache

from graph.errors import InvalidInputError

type IPAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

_ENTRY_WITH_PORT = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:]+))(?::(?P<port>\d{1,5}))?")
_HOST_NAME = re.compile(r"(\*\.)?([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*")


@dataclass(frozen=True)
class AllowedHost:
    target: str | ipaddress.IPv4Network | ipaddress.IPv6Network
    port: int | None

    def matches(self, host: str, address: IPAddress, port: int) -> bool:
        """Return whether this entry allows a connection to `address`, to which `host` resolved."""
        if self.port not in (None, port):
            return False
        if not isinstance(self.target, str):
            return address in self.target
        name = host.lower().removesuffix(".")
        return name.endswith(self.target[1:]) if self.target.startswith("*.") else name == self.target


@cache
def parse_allowed_hosts(text: str) -> tuple[AllowedHost, ...]:
    """Parse entries that are separated by commas or spaces."""
    return tuple(_parse_entry(entry) for entry in text.lower().replace(",", " ").split())


def _parse_entry(entry: str) -> AllowedHost:
    match = _ENTRY_WITH_PORT.fullmatch(entry)
    target = (match["ipv6"] or match["host"]).removesuffix(".") if match else entry
    port = int(match["port"]) if match and match["port"] else None
    try:
        return AllowedHost(target if _HOST_NAME.fullmatch(target) else ipaddress.ip_network(target), port)
    except ValueError:
        raise InvalidInputError(
            f"HITHERTO_ALLOWED_HOSTS contains {entry[:100]!r}. Each entry must be a host name, *.domain, an IP address "
            "or a CIDR range, with an optional :port, and no scheme or path."
        ) from None
