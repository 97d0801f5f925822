"""A DNS server on loopback, for `--dns-server`."""

import asyncio
from urllib.parse import urlsplit

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

SERVICE = "_a2a._tcp.agents.test"


class DnsServer(asyncio.DatagramProtocol):
    """Call `publish`, and give the command `--discover srv:SERVICE --dns-server ADDRESS`."""

    def __init__(self):
        self.records = {}
        """For example {("pod.test.", "A"): ["127.0.0.1"]}."""
        self.failure = None
        """"SERVFAIL", or "silence" to drop every query."""
        self.ttl, self.queries = 0, []

    def publish(self, *agents, name=SERVICE):
        """Replaces the SRV records of `name`. An agent is a URL on loopback, or (URL, priority, weight)."""
        records = []
        for agent in agents:
            url, priority, weight = (agent, 0, 1) if isinstance(agent, str) else agent
            port = urlsplit(url).port
            records.append(f"{priority} {weight} {port} pod-{port}.agents.test.")
            self.records[f"pod-{port}.agents.test.", "A"] = ["127.0.0.1"]
        self.records[f"{name}.", "SRV"] = records

    async def __aenter__(self):
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_datagram_endpoint(lambda: self, local_addr=("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._transport.get_extra_info('sockname')[1]}"
        return self

    async def __aexit__(self, *_):
        self._transport.close()

    def datagram_received(self, data, sender):
        query = dns.message.from_wire(data)
        name, kind = query.question[0].name.to_text(), dns.rdatatype.to_text(query.question[0].rdtype)
        self.queries.append((name, kind))
        if self.failure == "silence":
            return
        response = dns.message.make_response(query)
        if self.failure:
            response.set_rcode(dns.rcode.from_text(self.failure))
        elif values := self.records.get((name, kind)):
            response.answer.append(dns.rrset.from_text_list(name, self.ttl, "IN", kind, values))
        elif all(name != known for known, _ in self.records):
            response.set_rcode(dns.rcode.NXDOMAIN)
        self._transport.sendto(response.to_wire(max_size=65535), sender)
