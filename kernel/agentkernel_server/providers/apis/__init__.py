"""One module for each wire API."""

from agentkernel_protocol.providers import WireApi
from agentkernel_server.providers.apis import anthropic_messages, ollama_chat, openai_chat, openai_responses
from agentkernel_server.providers.request.writer import Writer
from agentkernel_server.providers.response.reader import Reader

APIS: dict[WireApi, tuple[type[Writer], type[Reader]]] = {
    "openai": (openai_chat.ChatWriter, openai_chat.ChatReader),
    "openai_responses": (openai_responses.ResponsesWriter, openai_responses.ResponsesReader),
    "claude": (anthropic_messages.MessagesWriter, anthropic_messages.MessagesReader),
    "ollama": (ollama_chat.OllamaWriter, ollama_chat.OllamaReader),
}
