"""Fits the client's settings to what the model takes, and words a warning for each setting that had to change."""

from collections.abc import Sequence

from agentkernel_server.providers.config.models import Support
from agentkernel_server.providers.config.options import Options
from agentkernel_server.providers.config.resolved import ProviderConfig


class Settings:
    def __init__(self, config: ProviderConfig, options: Options) -> None:
        self._config, self._options = config, options
        self._traits = config.traits

    @property
    def wanted_effort(self) -> str | None:
        """The `thinking` setting as a level, or None if it is not set."""
        thinking = self._config.thinking
        if isinstance(thinking, str) or thinking is None:
            return thinking
        if isinstance(thinking, bool):
            return "medium" if thinking else "none"
        return "low" if thinking < 4096 else "medium" if thinking < 16_384 else "high"

    def effort(self, accepted: Sequence[str] | None) -> str | None:
        """For the APIs whose only switch for thinking is a level of effort."""
        if (wanted := self.wanted_effort) is None:
            return None
        level = self._options.effort(wanted, accepted)
        self._options.thinking = None if level is None else level != "none"
        if level is None or (level != wanted and isinstance(self._config.thinking, str)) or wanted == "none" != level:
            self.warn_of_thinking(level)
        return level

    def warn_of_thinking(self, sent: str | None) -> None:
        outcome = f"'{sent}' was sent" if sent else "the model's default applies"
        self.warn("thinking", f"does not take thinking = {str(self._config.thinking).lower()}, so {outcome}")

    def temperature(self) -> float | None:
        if (wanted := self._config.temperature) is None:
            return None
        # Several providers stop at 1, which is also the only value that some models take while they think.
        values = [wanted, 1.0] if wanted > 1 else [wanted]
        if self._traits.is_claude:
            values = values[-1:]
        support = self._traits.temperature
        if support == "yes" and self._config.protocol == "claude":  # The rule is the API's, whatever the model's name.
            support = "without_thinking"
        is_supported = self.supports(support)
        chosen = self._options.choose("temperature", list(map(str, values))) if is_supported else None
        if chosen is None:
            is_because_of_thinking = not is_supported and support == "without_thinking"
            condition = " while it thinks" if is_because_of_thinking else ""
            self.warn("temperature", f"does not take temperature = {wanted:g}{condition}, so it was left out")
        elif float(chosen) != wanted:
            self.warn("temperature", f"does not take temperature = {wanted:g}, so 1 was sent")
        return None if chosen is None else float(chosen)

    def max_tokens(self, wanted: int) -> int:
        limit = self._options.max_tokens(wanted)
        if limit < (self._config.max_tokens or 0):
            self.warn("max_tokens", f"does not take max_tokens = {self._config.max_tokens}, so {limit} was sent")
        return limit

    def tool_choice(self, wanted: str) -> str | None:
        is_supported = wanted == "none" or self.supports(self._traits.forced_tools)
        chosen = self._options.choose("tool_choice", (wanted, "auto") if is_supported else ("auto",))
        if chosen != wanted:
            self.warn("tool_choice", "does not take this tool_choice, so it was asked in words, and may not comply")
        return chosen

    def supports(self, support: Support) -> bool:
        thinks = self._traits.thinks_by_default if self._options.thinking is None else self._options.thinking
        return support == "yes" or (support == "without_thinking" and not thinks)

    def warn(self, setting: str, what: str) -> None:
        self._options.changes[setting] = f"The model {self._config.model} {what}."
