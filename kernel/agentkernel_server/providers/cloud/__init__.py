"""Bedrock, Vertex AI, Foundry and Entra ID. `aws`, `google` and `entra` each need an extra, and are slow to import."""
