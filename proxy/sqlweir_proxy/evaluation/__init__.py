"""Compares ways to keep a model within a column policy, on questions with known answers."""
