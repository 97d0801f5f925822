"""The conformance suite for SDKs. docs/writing-an-sdk.md explains it."""
