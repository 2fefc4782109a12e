"""Each turns a protocol's bytes into a `Request`, and its result into bytes."""
