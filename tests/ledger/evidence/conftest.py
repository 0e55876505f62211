from tests.ledger.evidence.ledgers import ledger

__all__ = ["ledger"]
