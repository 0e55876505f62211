"""Keeping bad versions out of service, and not paying for retrains that bring nothing."""
