"""The HTTP front: `listener` takes connections, `guard` admits requests, and `app` answers them."""
