"""Usage records, their totals, and budgets."""
