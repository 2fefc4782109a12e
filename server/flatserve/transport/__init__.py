"""Bytes in and out: gRPC, HTTP, TLS and ports. It knows nothing of what they mean."""
