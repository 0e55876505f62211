"""The results of `simulate`, `sweep` and `paper` for people: as lines and tables, and as pages."""
