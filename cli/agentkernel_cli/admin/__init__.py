"""Commands that serve or administer a kernel. They may import it."""
