"""Batches of records in an SQS queue."""
