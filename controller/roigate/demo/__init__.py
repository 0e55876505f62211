"""The real daemon, ledger and local workers on a generated stream, on a fast clock."""
