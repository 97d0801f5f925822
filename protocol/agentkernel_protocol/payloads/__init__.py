"""The payloads and responses of commands, in one module for each subject."""
