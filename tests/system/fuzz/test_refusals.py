"""Whatever a provider's error says, the kernel gives up only what it sent, and never the limit on output tokens."""

from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from agentkernel_server.providers.config.options import EFFORTS, Options, Parameter
from agentkernel_server.providers.refusals.parameters import suspects
from tests.system.fuzz.fuzzing import fuzz

PHRASES = [
    *get_args(Parameter),
    *EFFORTS,
    *("max_completion_tokens", "thinking", "reasoning", "budget", "signature", "messages.1", "tools[0]", "required"),
    *("is not supported", "unknown parameter", "must be at most", "supported values are", "range", "only", "<= 1"),
    *("4096", "8,192", "1000 (exclusive)", "8192 (exclusive)", "0000", "999,999,999", "٤٠٩٦", "9" * 5000),
]
FORMS = {
    "temperature": ["0.5"],
    "tool_choice": ["named", "required"],
    "thinking_type": ["enabled", "adaptive"],
    "max_tokens_field": ["max_tokens", "max_completion_tokens"],
}
MAX_TOKENS = 32_000


def request_options(parameters, effort, refusals):
    options = Options(refusals)
    for parameter in parameters:
        if parameter == "effort":
            options.effort(effort, None)
        else:
            options.choose(parameter, FORMS.get(parameter, [""]))
    options.choose("max_tokens_field", FORMS["max_tokens_field"])
    return options, options.max_tokens(MAX_TOKENS)


@fuzz(100)
@given(
    st.lists(st.sampled_from(PHRASES) | st.text(max_size=4), min_size=2, max_size=10).map(" ".join),
    st.sets(st.sampled_from([each for each in get_args(Parameter) if each != "max_tokens"])).map(sorted),
    st.sampled_from(EFFORTS),
)
def test_an_error_that_is_repeated_runs_out_of_suspects(words, parameters, effort):
    refusals = frozenset()
    for _ in range(50):
        options, limit = request_options(parameters, effort, refusals)
        assert "max_tokens_field" in options.sent
        assert 999 <= limit <= MAX_TOKENS
        if not (found := next((each for each in suspects(words, options) if not each <= refusals), None)):
            return
        assert {refusal.parameter for refusal in found} <= options.sent.keys()
        refusals |= found
    raise AssertionError(f"Still giving up parameters: {refusals}")
