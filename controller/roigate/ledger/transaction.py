"""The ledger inside one transaction, with one attribute for each kind of thing that it keeps."""

from functools import partial

from sqlalchemy import Connection

from roigate.ledger.evidence.logged_windows import LoggedWindows
from roigate.ledger.evidence.reader import EvidenceReader
from roigate.ledger.evidence.scoring_rows import ScoringRows
from roigate.ledger.evidence.trusted import TrustedEvidence
from roigate.ledger.repositories.actions import Actions
from roigate.ledger.repositories.alert_deliveries import Deliveries
from roigate.ledger.repositories.approvals import Approvals
from roigate.ledger.repositories.decisions import Decisions
from roigate.ledger.repositories.gate_answers import GateAnswers
from roigate.ledger.repositories.incidents import Incidents
from roigate.ledger.repositories.jobs import Jobs
from roigate.ledger.repositories.metadata import Metadata
from roigate.ledger.repositories.models import Models
from roigate.ledger.repositories.processed_inputs import ProcessedInputs
from roigate.ledger.repositories.versions import Versions


class SqlTransaction:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.metadata = Metadata(connection)
        self.models = Models(connection)
        self.versions = Versions(connection)
        self.evidence = EvidenceReader(connection)
        self.trusted = TrustedEvidence(connection)
        self.logged = LoggedWindows(connection)
        self.scoring_rows = ScoringRows(connection)
        self.jobs = Jobs(connection)
        self.decisions = Decisions(connection)
        self.gate_answers = GateAnswers(connection)
        self.approvals = Approvals(connection)
        self.actions = Actions(connection)
        self.incidents = Incidents(connection)
        self.deliveries = Deliveries(connection)
        self.taken = partial(ProcessedInputs, connection)

    @property
    def holds_back_spending(self) -> bool:
        """Whether it has noted a pause or a version's cost. A ledger without them would spend more."""
        return self.actions.paused or self.versions.repriced
