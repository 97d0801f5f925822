"""The chat protocols of the AI SDK and AG-UI. They use only commands and events, as any client could."""
