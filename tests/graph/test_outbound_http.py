"""The address check. Name resolution is replaced by a table, and no test opens a connection."""

import socket
from ipaddress import ip_address

import pytest

from graph import outbound_http
from graph.errors import InvalidInputError
from graph.model.allowed_hosts import parse_allowed_hosts
from graph.settings import get_settings

DNS_RECORDS = {
    "chat.corp.test": ["10.1.2.3"],
    "notcorp.test": ["10.1.2.4"],
    "ipv6.test": ["fd00::5"],
    "public.test": ["11.22.33.44"],
    "mixed.test": ["11.22.33.44", "10.9.9.9"],
}


@pytest.fixture(autouse=True)
def replace_resolver(monkeypatch):
    def get_address_info(host, port, **options):
        return [(None, None, None, "", (address, port)) for address in DNS_RECORDS[host]]

    monkeypatch.setattr(socket, "getaddrinfo", get_address_info)


def test_is_public_address_accepts_only_global_unicast():
    private = "0.0.0.0 10.1.2.3 100.64.0.1 169.254.1.1 172.16.0.1 192.0.0.8 192.168.0.1 224.0.0.1 ::1 fd00::1 fe80::1"
    wrapped = "::ffff:10.1.2.3 64:ff9b::a01:203 2002:a01:203:: 2001::1"
    assert [text for text in f"{private} {wrapped}".split() if outbound_http.is_public_address(ip_address(text))] == []
    assert all(outbound_http.is_public_address(ip_address(text)) for text in ("11.22.33.44", "2a00::1"))


@pytest.mark.parametrize(
    ("setting", "expected_hosts"),
    [
        ("", []),
        ("Chat.Corp.test.", ["chat.corp.test"]),
        ("*.corp.test", ["chat.corp.test"]),
        ("chat.corp.test:443, notcorp.test:8080", ["chat.corp.test"]),
        ("10.1.2.0/24", ["chat.corp.test", "notcorp.test"]),
        ("10.9.9.9 fd00::/8", ["ipv6.test", "mixed.test"]),
        ("[fd00::5]:443,10.1.2.3:80", ["ipv6.test"]),
    ],
)
def test_resolve_accepts_only_public_or_listed_hosts(monkeypatch, setting, expected_hosts):
    monkeypatch.setattr(get_settings(), "allowed_hosts", setting)
    for host, addresses in DNS_RECORDS.items():
        if host in ("public.test", *expected_hosts):
            assert outbound_http.resolve_allowed_addresses(host, 443) == list(map(ip_address, addresses))
        else:
            with pytest.raises(InvalidInputError, match="HITHERTO_ALLOWED_HOSTS does not list it"):
                outbound_http.resolve_allowed_addresses(host, 443)


@pytest.mark.parametrize("entry", ["*", "http://chat.corp.test", "10.1.2.3/8", "10.1.2", "chat.corp.test/path"])
def test_parse_allowed_hosts_names_malformed_entry(entry):
    with pytest.raises(InvalidInputError, match="HITHERTO_ALLOWED_HOSTS contains"):
        parse_allowed_hosts(entry)
