"""Taking records from the config's sources into the ledger."""
