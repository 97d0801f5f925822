"""`agentkernel a2a hub`: a local page from which an operator directs several agents."""
