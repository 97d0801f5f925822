"""Gives a request the address and the credentials that its cloud needs, and explains a refusal of them."""

import asyncio
import importlib
import re
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

from agentkernel_server.providers.apis.spec import APIS
from agentkernel_server.providers.cloud.credentials import Credentials, SharedCredentials
from agentkernel_server.providers.config import clouds, urls
from agentkernel_server.providers.config.profiles import Cloud
from agentkernel_server.providers.config.resolved import ProviderConfig, spellings
from agentkernel_server.providers.errors import AttemptError
from agentkernel_server.providers.response.reader import Reader
from agentkernel_server.providers.types import ProviderError

_MAX_LOOKUP_SECONDS = 30.0
_EXTRAS = {"aws": "bedrock", "bedrock_stream": "bedrock", "google": "vertex", "entra": "azure"}
"""The extra that each module of this package needs."""
# AWS answers 403 both to stale credentials and to a missing permission.
_STALE = re.compile(r"security token|expired|signature", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Access:
    """One request's address and headers. Make the request inside `with`, so that its error shows no credentials."""

    config: ProviderConfig
    shared: SharedCredentials | None = None
    credentials: Credentials | None = field(default=None, repr=False)

    def chat_url(self) -> str:
        """Raises ProviderError."""
        config, api = self.config, APIS[self.config.protocol]
        if config.platform == "bedrock":
            path = f"/model/{quote(config.model, safe=':')}/invoke-with-response-stream"
            return urls.endpoint(config.base_url, urls.given_root, "", path)
        if config.platform != "vertex":
            return api.url(config, api.chat_path)
        project = config.project or (self.credentials.project if self.credentials else "")
        if not re.fullmatch(clouds.PROJECT, project):
            raise ProviderError(
                "provider_not_configured",
                "The profile 'vertex' has no valid project; set ANTHROPIC_VERTEX_PROJECT_ID, or project in the profile,"
                " to the id of a Google Cloud project.",
            )
        model = f"publishers/anthropic/models/{config.model}"
        return api.url(config, f"/projects/{project}/locations/{config.region}/{model}:streamRawPredict")

    async def headers(self, url: str, body: bytes | None) -> dict[str, str]:
        headers = APIS[self.config.protocol].headers(self.config)
        if self.credentials:
            headers.update(await self.credentials.headers(url, body, self.config.region))
        return headers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, AttemptError):
            self._explain(error)

    def _explain(self, failure: AttemptError) -> None:
        """Removes the credentials from the provider's text, which may quote them, and says how to fix a refusal."""
        config = self.config
        if self.shared is None or self.credentials is None:
            if failure.kind == "auth" and config.quirks.cloud and not config.has_own_credentials:
                hint = "set api_key, or choose a profile that has this base_url and cloud_credentials = true"
                failure.advice = "was sent no credentials", hint
            return
        secrets = {each for secret in self.credentials.secrets for each in spellings(secret)}
        for secret in sorted(secrets, key=len, reverse=True):
            failure.detail = failure.detail.replace(secret, "[key]")
        if failure.kind == "auth":
            vendor = self.shared.vendor
            hint = f"check that they have {vendor.permission}, or {vendor.how_to_sign_in}"
            failure.advice = f"refused the {vendor.name} credentials", hint
            if failure.status == 401 or _STALE.search(failure.detail):
                self.shared.forget(self.credentials)
                failure.retry, failure.max_retries = True, 1


class Clouds:
    def __init__(self, stall_seconds: float) -> None:
        self._lookup_seconds = min(stall_seconds, _MAX_LOOKUP_SECONDS)
        self._modules: dict[str, Any] = {}
        self._credentials: dict[Cloud, SharedCredentials] = {}
        self._loading = asyncio.Lock()

    async def load(self, config: ProviderConfig) -> None:
        """Imports what `config` needs, and looks for no credentials. Raises ProviderError."""
        if config.platform == "bedrock":
            await self._import("bedrock_stream", config)
        if (cloud := config.credentials_from) and cloud not in self._credentials:
            module = await self._import(cloud, config)
            self._credentials.setdefault(cloud, SharedCredentials(module.VENDOR, self._lookup_seconds))

    async def access(self, config: ProviderConfig) -> Access:
        """Raises AttemptError or ProviderError."""
        await self.load(config)
        if not (cloud := config.credentials_from):
            return Access(config)
        return Access(config, self._credentials[cloud], await self._credentials[cloud].get())

    def reader(self, config: ProviderConfig) -> type[Reader]:
        """Call `load` first."""
        is_bedrock = config.platform == "bedrock"
        return self._modules["bedrock_stream"].BedrockReader if is_bedrock else APIS[config.protocol].reader

    async def _import(self, name: str, config: ProviderConfig) -> Any:
        if name not in self._modules:
            try:
                async with self._loading:
                    self._modules[name] = await asyncio.to_thread(importlib.import_module, f"{__package__}.{name}")
            except ImportError:
                extra, condition = _EXTRAS[name], "" if config.platform == "bedrock" else ", since it has no api_key"
                raise ProviderError(
                    "provider_not_configured",
                    f"The profile '{config.quirks.name}' needs the extra `{extra}`{condition}; install '.[{extra}]'"
                    " with pip, as under Extras in docs/operations.md, and restart the kernel.",
                ) from None
        return self._modules[name]
