"""The `sqlweir` command. `main` picks one of its `COMMANDS`; the other modules here serve those."""
