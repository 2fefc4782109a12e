"""Writes a profile for people and tools."""
