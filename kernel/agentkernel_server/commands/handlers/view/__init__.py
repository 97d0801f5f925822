"""Commands that show and change what the model sees."""
