"""The one way to the database, for every front. `pipeline` tells it from top to bottom."""
