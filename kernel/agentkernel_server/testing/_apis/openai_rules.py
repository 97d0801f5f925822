"""What particular models refuse on OpenAI's two APIs, in their vendors' words."""

from collections.abc import Sequence

from agentkernel_server.testing._apis import models
from agentkernel_server.testing._apis import openai_common as common
from agentkernel_server.testing._apis.validation import ParsedRequest

_UNVERIFIED = (
    "Your organization must be verified to generate reasoning summaries. Please go to: "
    "https://platform.openai.com/settings/organization/general and click on Verify Organization. "
    "If you just verified, it can take up to 15 minutes for access to propagate."
)


def check_responses(parsed: ParsedRequest, effort: str | None, summary: str | None, temperature: float | None) -> None:
    model = models.chat_model(parsed.model)
    if model and model.vendor == "openai":
        if effort and not model.efforts:
            _unsupported_parameter(parsed, "reasoning.effort")
        elif effort and effort not in model.efforts:
            problem = f"Unsupported value: '{effort}' is not supported with the '{parsed.requested_model}' model."
            _refuse(parsed, f"{problem} {_supported(model.efforts)}", "reasoning.effort", "unsupported_value")
        if temperature not in (None, 1) and _thinks(model, effort):
            _unsupported_parameter(parsed, "temperature")
    if summary and not parsed.account.verified_organization:
        _refuse(parsed, _UNVERIFIED, "reasoning.summary", "unsupported_value")


def check_chat(parsed: ParsedRequest, effort: str | None, thinking: str | None, temperature: float | None) -> None:
    model = models.chat_model(parsed.model)
    if thinking and not (model and model.thinking):
        parsed.refuse("thinking", "Extra inputs are not permitted.")
    if model is None:
        return
    _check_chat_effort(parsed, model, effort)
    thinks = thinking == "enabled" if thinking else _thinks(model, effort)
    if model.vendor == "openai" and thinks:
        if temperature not in (None, 1):
            problem = f"Unsupported value: 'temperature' does not support {temperature:g} with this model."
            _refuse(parsed, f"{problem} Only the default (1) value is supported.", "temperature", "unsupported_value")
        if parsed.tools and not model.chat_tools_while_reasoning:
            problem = (
                f"Function tools with reasoning_effort are not supported for {parsed.requested_model} in "
                "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            )
            _refuse(parsed, problem, "reasoning_effort")
    elif model.vendor == "deepseek" and thinks and parsed.must_call:
        _refuse(parsed, "Thinking mode does not support this tool_choice", code="invalid_request_error")
    elif model.vendor == "moonshot":
        if thinking and thinking not in model.thinking:
            _refuse(parsed, "invalid thinking: only type=enabled is allowed for this model")
        if thinking and effort:
            _refuse(parsed, "cannot specify both 'thinking' and 'reasoning_effort'")
        if thinks and parsed.must_call:
            choice = "specified" if parsed.forced_name else "required"
            _refuse(parsed, f"tool_choice '{choice}' is incompatible with thinking enabled")
        if temperature not in (None, fixed := 1 if thinks else 0.6):
            _refuse(parsed, f"invalid temperature: only {fixed} is allowed for this model")


def refuse_gemini_part(parsed: ParsedRequest, kind: str) -> None:
    message = f"Invalid content part type: {kind}"
    parsed.model_refuses(message, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}])


def _check_chat_effort(parsed: ParsedRequest, model: models.ChatModel, effort: str | None) -> None:
    # OpenAI takes `max` only on Responses.
    efforts = [level for level in model.efforts if level != "max" or model.vendor != "openai"]
    if effort is None or effort in efforts:
        return
    if not efforts:
        _refuse(parsed, "Unrecognized request argument supplied: reasoning_effort")
    elif model.vendor == "mistral":
        listed = ", ".join(f"<ReasoningEffort.{level}: '{level}'>" for level in efforts)
        message = f"reasoning_effort='{effort}' is not supported for this model. Must be one of ({listed})"
        about = {"type": "invalid_request_invalid_args", "param": None, "code": "3051", "raw_status_code": 400}
        parsed.model_refuses(message, {"object": "error", "message": message, **about})
    else:
        message = f"Unsupported value: 'reasoning_effort' does not support '{effort}' with this model."
        fields = ("reasoning_effort", "unsupported_value") if model.vendor == "openai" else ()
        _refuse(parsed, f"{message} {_supported(efforts)}", *fields)


def _thinks(model: models.ChatModel, effort: str | None) -> bool:
    return model.thinks_by_default if effort is None else effort != "none"


def _supported(efforts: Sequence[str]) -> str:
    return f"Supported values are: {', '.join(map(repr, efforts[:-1]))}, and {efforts[-1]!r}."


def _unsupported_parameter(parsed: ParsedRequest, param: str) -> None:
    message = f"Unsupported parameter: '{param}' is not supported with this model."
    _refuse(parsed, message, param, "unsupported_parameter")


def _refuse(parsed: ParsedRequest, message: str, param: str | None = None, code: str | None = None) -> None:
    parsed.model_refuses(message, common.error(400, message, code, param))
