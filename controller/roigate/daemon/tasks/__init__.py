"""Background tasks that run beside the tick."""
