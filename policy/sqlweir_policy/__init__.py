"""Decides what a caller may run. Nothing in this package does I/O."""
