"""Streams and traces, read from users' files."""
