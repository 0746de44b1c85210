"""Questions that are accepted now, answered later, and read in pages."""
