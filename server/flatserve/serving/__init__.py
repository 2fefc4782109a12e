"""What every request passes, whatever its protocol: admission, the scheduler, and its run."""
