"""`agentkernel watch`: wakes an agent when files change."""
