"""Reads a kernel's HTTP routes, metrics and JSON logs."""

import json

import httpx
from prometheus_client.parser import text_string_to_metric_families


async def get(server, path, token=None, **headers):
    if token:
        headers["Authorization"] = f"Bearer {token}"
    async with httpx.AsyncClient(verify=getattr(server, "trust", False), trust_env=False, timeout=60) as http:
        return await http.get(server.http_url + path, headers=headers)


class Scrape:
    def __init__(self, text):
        self.text = text
        self._samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    @classmethod
    async def of(cls, kernel):
        return cls((await get(kernel, "/metrics")).raise_for_status().text)

    def __call__(self, name, **labels):
        return sum(sample.value for sample in self._named(name) if labels.items() <= sample.labels.items())

    def values(self, name, label):
        return {sample.labels[label] for sample in self._named(name)}

    def _named(self, name):
        return [sample for sample in self._samples if sample.name == f"agentkernel_{name}"]


def json_lines(text):
    """Parses JSON lines, ignoring a last line that is still being written."""
    return [json.loads(line) for line in text.split("\n")[:-1]]
