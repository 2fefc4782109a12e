"""Profiles: taking one on a server, sending it, and writing it for people and tools."""
