"""The Agent2Agent protocol, in both directions. Only `commands` can be imported without the extra `a2a`."""
