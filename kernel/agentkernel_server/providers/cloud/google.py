"""Google's Application Default Credentials, from google-auth."""

import logging
from typing import Any

import google.auth
from google.auth import exceptions
from google.auth.transport.requests import Request

from agentkernel_server.providers.cloud.credentials import BearerToken, Source, Vendor

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"

# Its warnings may quote what a credential source answered.
logging.getLogger("google.auth").setLevel(logging.CRITICAL)


def _find_source() -> Source:
    request = Request()
    credentials: Any
    credentials, project = google.auth.default(scopes=[_SCOPE])

    def current() -> BearerToken:
        if not credentials.valid:  # It turns false a few minutes before the token expires.
            credentials.refresh(request)
        return BearerToken(credentials.token, project or "")

    return current


def _is_transient(error: BaseException) -> bool:
    is_retryable = isinstance(error, exceptions.GoogleAuthError) and error.retryable
    return is_retryable or isinstance(error, exceptions.TransportError)


VENDOR = Vendor(
    "Google Cloud",
    _find_source,
    _is_transient,
    "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS",
    "the role Vertex AI User in this project",
)
