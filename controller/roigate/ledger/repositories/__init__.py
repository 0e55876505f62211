"""Reading and writing each kind of thing that the ledger keeps."""
