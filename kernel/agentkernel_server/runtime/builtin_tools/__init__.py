"""Tools that the kernel runs itself. Each call is stored like any other, and is run from the stored state."""
