"""The tables of a model in the config."""
