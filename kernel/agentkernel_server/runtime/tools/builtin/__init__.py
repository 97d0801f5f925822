"""Tools that the kernel runs itself. Each call is stored like any other, and is worked off from the stored state."""
