"""Judges the plan that MySQL reports for a reviewed statement."""
