"""What adaptation cost and returned, and what to change. No I/O and no clock."""
