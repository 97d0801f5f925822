"""The values of `--discover` and `--dns-server`, and the DNS queries for them."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import dns.asyncresolver
import dns.exception
import dns.name
import dns.resolver
import httpx

from agentkernel_cli.clients.a2a.outbound.targets import CHECK_RUNNING, Target, split_name
from agentkernel_cli.clients.connection import usage_error

DNS_SECONDS = 5
_FORM = re.compile(r"srv(?:\+(https?))?:(\w[\w.-]*)", re.ASCII | re.IGNORECASE)


class DnsFailure(Exception):
    """The DNS server gave no answer, which is different from the answer that there are no records."""


@dataclass(frozen=True)
class Source:
    dns_name: str
    scheme: str
    name: str
    token: str = field(repr=False)
    resolver: dns.asyncresolver.Resolver = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"srv:{self.dns_name}"

    def target(self, address: str, port: int) -> Target:
        # Anyone who can forge a DNS answer chooses the SRV target, so the certificate must have the operator's name.
        service = re.sub(r"^(_[^.]*\.)+", "", self.dns_name).rstrip(".")
        return Target(
            httpx.URL(scheme=self.scheme, host=address, port=port, path="/"),
            name="",
            token=self.token,
            token_hint=f"use --discover NAME={self}, with the token in A2A_TOKEN_NAME",
            url_hint=CHECK_RUNNING,
            is_discovered=True,
            server_name=service if self.scheme == "https" else "",
        )

    async def query(self, name: str, record_type: str) -> dns.resolver.Answer | None:
        """Returns None if there are no such records."""
        try:
            return await self.resolver.resolve(name, record_type, search=True, lifetime=DNS_SECONDS)
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
            return None
        except dns.exception.Timeout:
            raise DnsFailure("the DNS server did not answer") from None
        except dns.exception.DNSException:
            raise DnsFailure("the DNS server failed or refused") from None


def parse_source(text: str, dns_server: str | None = None) -> Source:
    """Without `dns_server`, which is `--dns-server`, AGENTKERNEL_DNS_SERVER or the system's server is used."""
    name, token, rest = split_name(text)
    if not (form := _FORM.fullmatch(rest)) or not _is_dns_name(form[2]):
        example = "srv:_a2a._tcp.agents.example.com"
        raise usage_error(f"--discover {text!r} is not srv: and a DNS name; give one such as {example}.")
    scheme = form[1] or ("https" if form[2].lower().startswith("_https.") else "http")
    if token and scheme == "http" and not form[1]:
        raise usage_error(
            f"--discover {text!r} would send a token over HTTP, to any address that DNS names; write "
            f"{name}=srv+https:{form[2]}, or srv+http: if you trust the network."
        )
    resolver = _resolver(dns_server or os.environ.get("AGENTKERNEL_DNS_SERVER", ""))
    return Source(form[2], scheme.lower(), name, token, resolver)


def _is_dns_name(text: str) -> bool:
    try:
        dns.name.from_text(text)
    except dns.exception.DNSException:
        return False
    return True


def _resolver(server: str) -> dns.asyncresolver.Resolver:
    try:
        resolver = dns.asyncresolver.Resolver()
    except dns.resolver.NoResolverConfiguration:
        if not server:
            raise usage_error("This machine has no DNS server configured; name one with --dns-server.") from None
        resolver = dns.asyncresolver.Resolver(configure=False)
    if server:
        try:
            parts = urlsplit(f"//{server}")
            if parts.netloc != server or parts.port == 0 or "@" in server:
                raise ValueError
            resolver.port = parts.port or 53
            resolver.nameservers = [str(ipaddress.ip_address(parts.hostname or ""))]
        except ValueError:
            text = f"The DNS server {server!r} is not IP or IP:PORT; give one such as 10.0.0.2:53 or [fd00::2]:53."
            raise usage_error(text) from None
    return resolver
