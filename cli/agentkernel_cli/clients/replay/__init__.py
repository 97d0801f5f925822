"""`agentkernel replay`: plays a recorded conversation against another prompt or model, and runs no tool."""
