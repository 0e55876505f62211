"""Models that simulation can train."""
