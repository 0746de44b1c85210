"""The policy file joined with the live schema, and each role's view of it."""
