"""A question in words -> a model -> a query, sent to the proxy as any client would send it."""
