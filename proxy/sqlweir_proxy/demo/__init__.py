"""A private MySQL and a sample shop, for `sqlweir demo`. The tests and benchmarks use both."""
