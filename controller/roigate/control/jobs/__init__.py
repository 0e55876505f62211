"""The life of train, score and promote jobs."""
