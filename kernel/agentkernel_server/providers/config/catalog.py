"""The providers that a kernel knows, and the rules by which a session chooses among them."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.providers import KEY_MASK, ProviderUpdate
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.model import provider_secrets
from agentkernel_server.providers.config import clouds, layers, urls
from agentkernel_server.providers.config.profiles import API_TRAITS, BUILTINS, hosted_at
from agentkernel_server.providers.config.resolved import (
    MIN_DISTINCT_SECRET_LENGTH,
    ModelCapabilities,
    ProfileSettings,
    ProviderConfig,
)

DEFAULT = "default"
_MAX_RESOLVED = 256
_MAX_DISCOVERED = 4096
_UPDATE_FIELDS = set(ProviderUpdate.model_fields) - {"reset", "unset"}
_MAY_BE_SECRET = ("extra_body", "provider_tools")
_FOR_ONE_ORIGIN = ("api_key", "key_origin", "secrets_origin", *_MAY_BE_SECRET)


class Catalog:
    """An override is plain JSON: the fields of `provider.update` that an agent, a session or a run has set.

    `key_origin` is the origin that its key was given for, and `secrets_origin` that of its other secrets.
    """

    def __init__(
        self, default: ProfileSettings, profiles: Mapping[str, ProfileSettings], environ: Mapping[str, str]
    ) -> None:
        if DEFAULT in profiles:
            raise SetupError("A profile cannot be named 'default', which means the default provider; rename it.")
        self._environ = environ
        self._settings = dict(profiles)
        self._discovered: dict[tuple[str, str, str], ModelCapabilities] = {}
        self._resolved: dict[bytes, ProviderConfig] = {}
        """A cache by override, since each turn resolves its provider several times."""
        self._builtins = {name: layers.from_builtin(row, environ) for name, row in BUILTINS.items()}
        self._configs = self._builtins | {name: self._build(name, profiles[name], ()) for name in profiles}
        self.set_default(default)

    @property
    def configured(self) -> bool:
        """Whether there is a default provider."""
        return bool(self._configs[DEFAULT].base_url)

    def set_default(self, settings: ProfileSettings) -> None:
        config = self._build(DEFAULT, settings, ())
        if settings.profile and not config.base_url:
            raise SetupError(config.configuration_error())
        self._configs[DEFAULT] = config
        self._resolved.clear()

    def resolve(self, override: Json) -> ProviderConfig:
        key = orjson.dumps(override)
        if (config := self._resolved.get(key)) is None:
            if len(self._resolved) >= _MAX_RESOLVED:
                self._resolved.clear()
            config = self._resolved[key] = self._resolve(override)
        return config

    def _resolve(self, override: Json) -> ProviderConfig:
        name = override.get("profile")
        config = self._configs.get(name or DEFAULT)
        if config is None:
            return ProviderConfig(profile=name, profile_missing=True)
        if override:
            config = self._overridden(replace(config, profile=name), override)
        return self.with_discovered(config)

    def profile(self, name: str) -> ProviderConfig:
        return self.resolve({} if name == DEFAULT else {"profile": name})

    def merge(self, override: Json, update: ProviderUpdate, beneath: Json | None = None) -> Json:
        """Returns the override after the update. `beneath` is given for an override that lies over other settings."""

        def resolved(layer: Json) -> ProviderConfig:
            return self.resolve(self.stack(beneath or {}, layer))

        changes = update.model_dump(include=_UPDATE_FIELDS, exclude_none=True)
        for name in _profiles_named(update):
            self.check_exists(name)
        if "base_url" in changes:
            changes["base_url"] = _checked_url(changes["base_url"])
        profile = changes.pop("profile", None)
        if update.reset or profile not in (None, override.get("profile", DEFAULT if beneath is None else None)):
            override = {} if profile is None or (profile == DEFAULT and beneath is None) else {"profile": profile}
        key = changes.pop("api_key", "")
        merged = _without(override, set(update.unset)) | changes
        before, after = resolved(override), resolved(merged)
        if after.origin != before.origin:
            merged = _without(merged, {*_FOR_ONE_ORIGIN} - changes.keys())
        elif override.get("secrets_origin", after.origin) != after.origin:
            merged = _without(merged, {*_MAY_BE_SECRET, "secrets_origin"} - changes.keys())
        else:
            # A masked value that the client sends back keeps the stored value, as a masked key does.
            merged = provider_secrets.unmasked(merged, provider_secrets.hidden_values(override))
        if after.protocol != before.protocol and "provider_tools" not in changes:
            merged.pop("provider_tools", None)
        if after.source != before.source and "context_window_tokens" in merged.keys() - changes.keys():
            merged["earlier_window"] = merged.pop("context_window_tokens")
        if key and key != KEY_MASK:
            if not after.base_url and not after.profile_missing and "profile" not in merged and after.api.is_hosted:
                merged["base_url"] = BUILTINS[after.api.default_profile].base_url
            merged |= {"api_key": key, "key_origin": resolved(merged).origin}
        if any(changes.get(name) for name in _MAY_BE_SECRET) and (origin := resolved(merged).origin):
            merged["secrets_origin"] = origin
        return merged

    def stack(self, lower: Json, upper: Json) -> Json:
        """Returns one override for two layers. Nothing that may be a secret follows a change of origin by either."""
        if not upper:
            return lower
        if upper.get("profile") == DEFAULT:
            return _without(upper, {"profile"})
        if not lower or "profile" in upper:
            return upper
        before, after = self.resolve(lower), self.resolve(lower | upper)
        if after.origin != before.origin:
            lower = _without(lower, _FOR_ONE_ORIGIN)
        elif lower.get("secrets_origin", after.origin) != after.origin:
            lower = _without(lower, {*_MAY_BE_SECRET, "secrets_origin"})
        if after.protocol != before.protocol:
            lower = _without(lower, {"provider_tools"})
        if after.source != before.source and (window := lower.get("context_window_tokens")):
            lower = _without(lower, {"context_window_tokens"}) | {"earlier_window": window}
        if (upper.get("secrets_origin") or self.resolve(upper).origin) != after.origin:
            upper = _without(upper, {*_MAY_BE_SECRET, "secrets_origin"})
        if upper.get("key_origin") != after.origin:
            upper = _without(upper, {"api_key", "key_origin"})
        return lower | upper

    def check_allowed(
        self, update: ProviderUpdate, *, tenant: str, privileged: bool, allowed_origins: Sequence[str]
    ) -> None:
        if privileged:
            return
        for name in _profiles_named(update):
            self.check_granted(name, tenant)
        if update.extra_body or update.provider_tools:
            name = "extra_body" if update.extra_body else "provider_tools"
            raise KernelError("forbidden", f"Only an admin of the tenant 'default' may set {name}; use a profile.")
        if update.base_url:
            origin = urls.origin(_checked_url(update.base_url))
            if not any(origin == _origin_or_none(allowed) for allowed in allowed_origins):
                raise KernelError(
                    "forbidden", f"This token may not set base_url to {origin}; ask for it in --allow-base-url."
                )

    def check_granted(self, name: str, tenant: str) -> None:
        if not self._is_granted(name, tenant):
            raise KernelError(
                "forbidden",
                f"The profile '{name}' is not granted to this tenant; provider.models lists those that are.",
            )

    def check_exists(self, name: str) -> None:
        if name not in self._configs:
            raise KernelError("not_found", f"There is no profile '{name}'; provider.models lists them.")

    def listing(self, *, tenant: str, privileged: bool) -> list[Json]:
        return [
            {
                "name": name,
                "protocol": config.protocol,
                "base_url": config.base_url if privileged else config.base_url.partition("?")[0],
                "model": config.model,
                "builtin": name not in self._settings,
                "has_key": bool(config.api_key),
            }
            for name, config in sorted(self._configs.items())
            if name != DEFAULT and (privileged or self._is_granted(name, tenant))
        ]

    def in_use(self) -> list[str]:
        """The default provider, the config file's profiles, and their fallbacks."""
        names = ([DEFAULT] if self.configured else []) + list(self._settings)
        return list(dict.fromkeys(names + [other for name in names for other in self._configs[name].fallbacks]))

    def secrets(self) -> set[str]:
        configs = (*self._configs.values(), *self._builtins.values())
        return {secret for config in configs for secret in config.secrets(MIN_DISTINCT_SECRET_LENGTH)}

    def set_discovered(self, config: ProviderConfig, capabilities: ModelCapabilities) -> None:
        if len(self._discovered) >= _MAX_DISCOVERED:
            del self._discovered[next(iter(self._discovered))]
        self._discovered[config.protocol, config.base_url, config.model] = capabilities
        self._resolved.clear()

    def with_discovered(self, config: ProviderConfig) -> ProviderConfig:
        capabilities = self._discovered.get((config.protocol, config.base_url, config.model))
        if capabilities is None or capabilities is config.discovered:
            return config
        return replace(config, discovered=capabilities)

    def _is_granted(self, name: str, tenant: str) -> bool:
        return name == DEFAULT or (
            name in self._settings and not {tenant, "*"}.isdisjoint(self._settings[name].tenants)
        )

    def _overridden(self, config: ProviderConfig, override: Json) -> ProviderConfig:
        origin = urls.origin(override.get("base_url", config.base_url))
        # The base profile may have been given another address since the session's key was stored.
        if not override.get("api_key") or override.get("key_origin") != origin:
            override = _without(override, {"api_key"})
        if override.get("secrets_origin", origin) != origin:
            override = _without(override, _MAY_BE_SECRET)
        if override.get("base_url", config.base_url) != config.base_url:
            # Cloud credentials open far more than a model, so a session may not even choose another path for them.
            config = replace(config, cloud_credentials=False)
        return layers.apply(config, override, keep_quirks="profile" in override)

    def _build(self, name: str, settings: ProfileSettings, children: tuple[str, ...]) -> ProviderConfig:
        where = "the default provider" if name == DEFAULT else f"the profile '{name}'"
        layer = {field: value for field, value in settings.model_dump(exclude_none=True).items() if value != ""}
        if "base_url" in layer:
            try:
                layer["base_url"] = urls.normalise(layer["base_url"])
            except ValueError as error:
                raise SetupError(f"The base_url of {where} {error}.") from None
        if "api_key_env" in layer and "api_key" not in layer:
            layer["api_key"] = self._environ.get(layer["api_key_env"], "").strip()
            if not layer["api_key"]:
                raise SetupError(f"The variable that api_key_env of {where} names is not set; export it.")
        for other in [*layer.get("fallbacks", ()), layer.get("profile", DEFAULT)]:
            if other != DEFAULT and other not in self._settings and other not in BUILTINS:
                known = ", ".join(sorted({*self._settings, *BUILTINS}))
                raise SetupError(f"There is no profile '{other}', which {where} names; choose from {known}.")

        parent = layer.get("profile") or (name if name in BUILTINS else None)
        if parent is None or parent == name == DEFAULT:
            # The machine's credentials are used only by a profile that was chosen by name.
            base = replace(self._implied_base(name, layer), cloud_credentials=False)
        elif parent in BUILTINS and (parent == name or parent not in self._settings):
            base = self._builtins[parent]
        elif parent in (*children, name, DEFAULT):
            raise SetupError(f"The profile '{name}' cannot start from '{parent}'; name one that does not lead back.")
        else:
            base = self._build(parent, self._settings[parent], (*children, name))
        layer = _implied_by_region(base, layer) | layer
        if base.api_key and not base.base_url:
            # A key that was given with no address, as Azure's is, is for the address that the operator names.
            base = replace(base, base_url=layer.get("base_url", ""))
        config = layers.apply(base, layer, keep_quirks=parent is not None, name=name)
        _check_cloud_settings(config, layer, where)
        if not re.fullmatch(r"[ -~]*", config.api_key):
            raise SetupError(f"The key of {where} holds a character that is not printable ASCII; copy it again.")
        return config

    def _implied_base(self, name: str, layer: Json) -> ProviderConfig:
        """Returns the base for settings that name no profile."""
        if "base_url" in layer:
            origin = urls.origin(layer["base_url"])
            row = hosted_at(layer["base_url"])
            for builtin in self._builtins.values():
                is_same_service = builtin.quirks is row and builtin.origin in (origin, "")
                if is_same_service or (builtin.origin == origin and builtin.api_key and not builtin.quirks.platform):
                    return builtin
            return ProviderConfig()
        if "protocol" in layer:
            return self._builtins[API_TRAITS[layer["protocol"]].default_profile]
        if name != DEFAULT:
            raise SetupError(f"The profile '{name}' names no provider; give it a base_url or a profile to start from.")
        if "api_key" in layer:
            return self._builtins["anthropic" if layer["api_key"].startswith("sk-ant-") else "openai"]
        vendors = (self._builtins["openai"], self._builtins["anthropic"])
        return next((vendor for vendor in vendors if vendor.api_key), ProviderConfig())


def _implied_by_region(base: ProviderConfig, layer: Json) -> Json:
    """Returns the address in the layer's region, unless the operator has given an address."""
    platform = base.quirks.platform
    url = clouds.regional_url(platform, layer.get("region", ""))
    if not url or "base_url" in layer or base.base_url != clouds.regional_url(platform, base.region):
        return {}
    # Both hosts are the vendor's. Without its key, the profile would silently use the machine's credentials.
    return {"base_url": url, "api_key": base.api_key}


def _check_cloud_settings(config: ProviderConfig, layer: Json, where: str) -> None:
    row = config.quirks
    for field, applies, profiles in (
        ("region", row.region_variables, "bedrock or vertex"),
        ("project", row.project_variables, "vertex"),
        ("cloud_credentials", row.cloud, "bedrock, vertex, foundry or azure"),
    ):
        if layer.get(field) and not applies:
            raise SetupError(f"The {field} of {where} has no effect; remove it, or start from the profile {profiles}.")


def _without(override: Json, fields: Container[str]) -> Json:
    return {field: value for field, value in override.items() if field not in fields}


def _profiles_named(update: ProviderUpdate) -> list[str]:
    return ([update.profile] if update.profile else []) + (update.fallbacks or [])


def _checked_url(url: str) -> str:
    try:
        return urls.normalise(url)
    except ValueError as error:
        raise KernelError("invalid_request", f"base_url {error}.") from None


def _origin_or_none(url: str) -> str | None:
    try:
        return urls.origin(urls.normalise(url))
    except ValueError:
        return None
