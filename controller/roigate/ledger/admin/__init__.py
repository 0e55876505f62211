"""Backups, copies, and which process and ledger are in charge."""
