"""Commands that talk to a kernel. They import only the SDK."""
