"""Provider keys and secrets at rest."""
