"""A job's progress. Each change is in the ledger before the next line runs."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from roigate.control.ports import Save

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

P = TypeVar("P", bound="DataclassInstance")


@dataclass(slots=True)
class SavedProgress(Generic[P]):
    progress: P
    save: Save

    def update(self, **changes: Any) -> None:
        if (changed := replace(self.progress, **changes)) != self.progress:
            self.save(msgspec.to_builtins(changed))
            self.progress = changed
