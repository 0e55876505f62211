"""Record files in folders and S3 prefixes."""
