"""Microsoft Entra ID tokens, from azure-identity."""

import logging
import re

from azure.core import exceptions
from azure.identity import DefaultAzureCredential, get_bearer_token_provider

from agentkernel_server.providers.cloud.credentials import BearerToken, Source, Vendor

_SCOPE = "https://ai.azure.com/.default"
# The chain of credentials keeps only the text of each one's error.
_NO_CONNECTION = re.compile(
    r"Failed to (establish|resolve)|Read timed out|Connection to \S+ timed out|Connection aborted"
)

# Their warnings quote what a credential source answered.
logging.getLogger("azure").setLevel(logging.CRITICAL)
logging.getLogger("msal").setLevel(logging.CRITICAL)


def _find_source() -> Source:
    # The token provider keeps a token until shortly before it expires, which the Azure CLI's credential does not.
    token = get_bearer_token_provider(DefaultAzureCredential(), _SCOPE)
    return lambda: BearerToken(token())


def _is_transient(error: BaseException) -> bool:
    is_transport_error = isinstance(error, exceptions.ServiceRequestError | exceptions.ServiceResponseError)
    return is_transport_error or bool(_NO_CONNECTION.search(str(error)))


VENDOR = Vendor(
    "Entra ID",
    _find_source,
    _is_transient,
    "run `az login`, set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or set api_key",
    "a role on this resource, such as Cognitive Services User",
)
