"""One module for each provider API. `spec.py` lists them."""
