"""The `sqlweir` command: `main` parses arguments, and each command is a sibling module."""
