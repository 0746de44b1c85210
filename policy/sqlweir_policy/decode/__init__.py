"""Grammars that keep a model within a caller's policy while it writes."""
