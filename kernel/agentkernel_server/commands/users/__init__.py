"""End users: what their tokens may do, and what they see."""
