"""Changes to what the model sees, and what happens when the context fills."""
