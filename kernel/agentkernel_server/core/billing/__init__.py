"""What model calls have used, and what a run may still use."""
