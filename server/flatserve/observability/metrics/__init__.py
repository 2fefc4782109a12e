"""What Prometheus sees. A graph has series only while it is known, so callers cannot add any."""
