"""Telling people about incidents, through a webhook or SNS."""
