"""Pure functions: history and rules in, view and token count out."""
