"""`--workers`: processes that share the port, and the supervisor that keeps them."""
