"""The gateway, which serves the kernel to other agents."""
