"""Reading `roigate.toml`."""
