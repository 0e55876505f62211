"""Finding, loading and isolating users' policies and losses."""
