"""What the tests share: a real MySQL, a real proxy, and ways to ask them."""
