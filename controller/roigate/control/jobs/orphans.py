"""Stopping the workers that belong to no running job."""

from datetime import datetime

from roigate.control.controller import Controller
from roigate.control.incidents import FLEET
from roigate.domain.errors import LedgerError


def stop_orphans(controller: Controller, now: datetime) -> list[str]:
    """Describes each worker that was stopped. That, or a failure to look, raises an alert."""
    stopped: list[str] = []
    for name in controller.billed_launchers:
        try:
            swept = controller.launcher(name).sweep(now)
            trouble = "; ".join(swept) or None
            stopped += swept
        except LedgerError:
            raise
        except Exception as error:
            trouble = f"Orphaned workers cannot be looked for: {error}"
        with controller.ledger.write() as tx:
            tx.incidents.report(FLEET, {f"{name}-orphans": trouble}, now)
    return stopped
