"""The usage of one request: what the provider reported, estimates for the rest, and the cost."""

from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.pricing import PriceFactors, pricing_of
from agentkernel_server.providers.response.reply_builder import ReplyBuilder
from agentkernel_server.providers.types import Attempt


class UsageMeter:
    def __init__(self, config: ProviderConfig, builder: ReplyBuilder, estimated_input: int) -> None:
        self._config, self._builder = config, builder
        # A request that continues a paused reply has that reply as input.
        self._output_before, self._thinking_before = builder.estimate_output()
        self._progress_before = builder.progress
        self.input_tokens = estimated_input + self._output_before

    def estimate(self) -> Usage:
        """Returns the tokens so far, with no cost."""
        output, thinking = self._builder.estimate_output()
        output, thinking = max(output - self._output_before, 0), max(thinking - self._thinking_before, 0)
        estimate = Usage(self.input_tokens, output, reasoning_tokens=min(thinking, output), estimated=True)
        return _with_estimates(self._builder.usage, estimate, is_final=self._builder.has_final_usage)

    def take(self, attempt: Attempt, *, may_be_billed: bool) -> Usage:
        """Returns the usage of the request, which has ended, and readies the builder for another."""
        builder, usage = self._builder, self._builder.usage
        if usage is None and not may_be_billed and builder.progress == self._progress_before:
            return Usage()
        if not (usage and usage.input_tokens and usage.output_tokens and builder.has_final_usage):
            usage = self.estimate()
        factors = builder.price_factors
        builder.usage, builder.has_final_usage, builder.price_factors = None, False, PriceFactors()
        return pricing_of(self._config).priced(usage, attempt.started_ms, factors, attempt.response_model)


def _with_estimates(reported: Usage | None, estimate: Usage, *, is_final: bool) -> Usage:
    """Counts that are not final are running totals, which may be far behind the stream."""
    if reported is None:
        return estimate
    if not reported.input_tokens:
        reported = reported._replace(input_tokens=estimate.input_tokens, estimated=True)
    if not is_final or (estimate.output_tokens and not reported.output_tokens):
        output = max(reported.output_tokens, estimate.output_tokens)
        reasoning = max(reported.reasoning_tokens, estimate.reasoning_tokens)
        reported = reported._replace(output_tokens=output, reasoning_tokens=reasoning, estimated=True)
    return reported
