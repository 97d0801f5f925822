"""The record of every request to a provider, from which the request can be written again."""
