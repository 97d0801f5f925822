import time
from email.utils import formatdate

import pytest

from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import classify, explain


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, error(code="context_length_exceeded"), "overflow"),
        (400, error("Your input exceeds the context window of this model."), "overflow"),
        (400, error("prompt is too long: 9 tokens > 8 maximum"), "overflow"),
        (400, [error("The input token count (9) exceeds the maximum number of tokens allowed (8).")], "overflow"),
        (400, {"object": "error", "message": "This model's maximum context length is 8 tokens."}, "overflow"),
        (400, error("Please reduce the length of the messages."), "overflow"),
        (400, {"error": "This model's maximum prompt length is 8."}, "overflow"),
        (400, error("Your request exceeded model token limit: 8"), "overflow"),
        (500, error(type="exceed_context_size_error", code=500), "overflow"),
        (400, {"error": "The number of tokens to keep is greater than the context length"}, "overflow"),
        (400, {"error": "the input length exceeds the context length"}, "overflow"),
        (400, error("Provider returned error", metadata={"raw": '{"message":"prompt is too long"}'}), "overflow"),
        (400, error("Input length 9 exceeds the maximum allowed input length of 8 tokens."), "overflow"),
        (400, error("Provider error", metadata={"raw": "It exceeds the maximum allowed input length"}), "overflow"),
        (400, error("The total length of all messages is too long.", type="too_many_prompt_tokens"), "overflow"),
        (400, {"code": "invalid-argument", "error": "Incorrect API key provided."}, "auth"),
        (400, error("You have reached your specified API usage limits.", type="invalid_request_error"), "quota"),
        (400, error("You have reached your specified workspace API usage limits."), "quota"),
        (500, error("tools param requires --jinja flag"), "refused"),
        (429, {"message": "Too many tokens, please wait before trying again."}, "throttled"),
        (429, error("This would exceed the rate limit of input tokens per minute; reduce the length."), "throttled"),
        (429, error("Rate limit on tokens per minute: Limit 6000, Used 5000, Requested 2000."), "throttled"),
        (
            413,
            error("Too large on tokens per minute (TPM): Limit 6000, Requested 9000, reduce the length"),
            "oversized",
        ),
        (429, [error("You exceeded your current quota, limit: 0. Please retry in 3s.")], "quota"),
        (429, [error("You exceeded your current quota, limit: 10. Please retry in 3s.")], "throttled"),
        (429, error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), "quota"),
        (429, error(type="rate_limit_error", details={"error_code": "credits_required"}), "quota"),
        (400, error(type="billing_error"), "quota"),
        (402, "Payment Required", "quota"),
        (400, [error(details=[{"reason": "API_KEY_INVALID"}])], "auth"),
        (401, "", "auth"),
        (403, "<html>Forbidden</html>", "auth"),
        (200, error(code="401"), "auth"),
        (200, error(type="overloaded_error"), "transient"),
        (200, error(type="invalid_request_error"), "refused"),
        (500, {"error": "error parsing tool call: bad JSON"}, "transient"),
        (500, error("image input is not supported"), "refused"),
        *((status, "", "transient") for status in (408, 409, 500, 502, 503, 529)),
        (422, {"message": {"detail": [{"msg": "Extra inputs", "input": "my credit balance"}]}}, "refused"),
        (404, None, "refused"),
        (307, "", "refused"),
    ],
)
def test_an_error_is_classified_by_its_body_and_then_its_status(status, body, kind):
    assert classify(body, status).kind == kind


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, "", 0.25),
        ({"retry-after": "1.5"}, "", 1.5),
        ({"retry-after": formatdate(0, usegmt=True)}, "", 0),
        ({}, [error(details=[{"retryDelay": "7s"}])], 7),
        ({}, error("Please try again in 20ms."), 0.02),
        *(({"retry-after": value}, "", None) for value in ("soon", "-1", "nan", "inf", "")),
    ],
)
def test_the_delay_comes_from_a_header_or_the_body(headers, body, seconds):
    assert classify(body, 429, headers).delay == seconds


def test_a_date_in_retry_after_is_a_delay_from_now():
    assert classify("", 503, {"retry-after": formatdate(time.time() + 1000, usegmt=True)}).delay == pytest.approx(
        1000, 0.1
    )


def test_x_should_retry_is_obeyed_but_never_for_quota():
    assert classify("", 400, {"x-should-retry": "true"}).retry
    assert not classify("", 500, {"x-should-retry": "false"}).retry
    assert not classify(error(code="insufficient_quota"), 429, {"x-should-retry": "true"}).retry


def test_the_message_has_the_providers_own_text_on_one_line():
    body = error("Provider returned error", metadata={"raw": "No such\nmodel."})
    assert explain(classify(body, 404), ProviderConfig(base_url="http://127.0.0.1:1/v1?key=k"), ()).message == (
        "The provider at http://127.0.0.1:1 refused the request (HTTP 404: No such model);"
        " check base_url, protocol and model."
    )


def test_no_part_of_a_key_survives_where_the_text_is_cut_short():
    key = "sk-" + "Z" * 60
    message = explain(classify("x" * 380 + key, 400), ProviderConfig(api_key=key), ()).message
    assert "[key]" in message
    assert "Z" not in message
