"""Model APIs: a view goes in, deltas and a finished message come out."""
