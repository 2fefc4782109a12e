"""What operators see: the log, metrics, traces and profiles."""
