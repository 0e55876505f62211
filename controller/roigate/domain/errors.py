"""Errors that users see as one message, without a traceback."""


class RoigateError(Exception):
    """Something failed. The message names the cause and the mend. Exit status 1."""


class InputError(RoigateError):
    """Bad config, arguments or records. Nothing was changed. Exit status 2."""


class TemporaryError(RoigateError):
    """The same call may work later."""


class BrokenLossError(InputError, TemporaryError):
    """A model's loss plugin cannot be loaded, hangs or crashes. Its records can be sent again."""


class LedgerError(TemporaryError):
    """The database is locked, full or out of reach. The transaction left nothing behind."""


class DormantError(LedgerError):
    """The ledger is missing, old or a copy, so it may not spend until an operator acts."""


class SupersededError(RoigateError):
    """Another controller changed a job first, so this one must leave it alone."""


class OvertakenError(TemporaryError):
    """The sums of a read of tables were not stored, since newer ones may have been."""


class PolicyError(RoigateError):
    """A policy raised, hung or returned nonsense."""
