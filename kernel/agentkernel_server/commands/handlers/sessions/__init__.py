"""Commands on a session as a whole: its settings, history, events and private store."""
