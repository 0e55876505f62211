"""The ledger's tables as they are today."""
