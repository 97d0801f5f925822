"""AWS credentials and Signature Version 4, from botocore."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

import botocore.session
from botocore import exceptions
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import ReadOnlyCredentials
from yarl import URL

from agentkernel_server.providers.cloud.credentials import Source, Vendor

# Its warnings may quote what a credential source answered.
logging.getLogger("botocore").setLevel(logging.CRITICAL)


@dataclass(frozen=True, slots=True)
class _Keys:
    keys: ReadOnlyCredentials = field(repr=False)
    project: str = ""

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.keys.access_key, self.keys.secret_key, self.keys.token)))

    async def headers(self, url: str, body: bytes | None, region: str) -> Mapping[str, str]:
        # The signature covers the URL as the HTTP client spells it.
        request = AWSRequest("GET" if body is None else "POST", str(URL(url)), data=body)
        # Hashing a body with media in it would stall the loop.
        await asyncio.to_thread(SigV4Auth(self.keys, "bedrock", region).add_auth, request)
        return {name.lower(): value for name, value in request.headers.items()}


def _find_source() -> Source:
    credentials = botocore.session.Session().get_credentials()
    if credentials is None:
        raise exceptions.NoCredentialsError
    return lambda: _Keys(credentials.get_frozen_credentials())


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, exceptions.ClientError):
        return bool(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500)
    return isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)


VENDOR = Vendor(
    "AWS",
    _find_source,
    _is_transient,
    "run `aws sso login`, or set AWS_PROFILE, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_BEARER_TOKEN_BEDROCK",
    "bedrock:InvokeModelWithResponseStream on this model",
)
