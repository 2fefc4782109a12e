"""Runs several requests as one, where it is proved that no answer can change."""
