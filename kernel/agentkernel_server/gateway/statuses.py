"""The HTTP status of each kind of failure."""

from agentkernel_protocol.base import Code
from agentkernel_server.errors import KernelError

STATUSES: dict[Code, int] = {
    "parse_error": 400,
    "invalid_request": 400,
    "budget_exceeded": 402,
    "forbidden": 403,
    "unknown_command": 404,
    "not_found": 404,
    "conflict": 409,
    "session_busy": 409,
    "provider_not_configured": 409,
    "limit_exceeded": 422,
    "blocked": 422,
    "context_overflow": 422,
    "tool_loop": 422,
    "output_invalid": 422,
    "overloaded": 429,
    "internal": 500,
    "provider_auth": 502,
    "provider_quota": 502,
    "provider_error": 502,
    "storage_error": 503,
    "interrupted": 503,
    "hook_unavailable": 503,
}


class HttpError(KernelError):
    """A failure whose status is not the usual one for its code."""

    def __init__(self, status: int, code: Code, message: str, *, retryable: bool = False) -> None:
        super().__init__(code, message, retryable=retryable)
        self.status = status


def status_of(error: KernelError) -> int:
    return error.status if isinstance(error, HttpError) else STATUSES[error.code]


def headers_for(status: int) -> dict[str, str]:
    if status == 401:
        return {"WWW-Authenticate": 'Bearer realm="agentkernel"'}
    return {"Retry-After": "1"} if status in (429, 503) else {}
