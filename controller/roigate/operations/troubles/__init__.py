"""What needs a person, with its cause and the next step, for `status`, `check` and the dashboard."""
