"""Spark as the engine. A process starts it once, and keeps it for later reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

from roigate.domain.errors import InputError, RoigateError
from roigate.domain.settings.records import RecordSettings
from roigate.domain.settings.tables import TableSettings
from roigate.engines.base import SCORE_COLUMNS, Span
from roigate.engines.columns import ColumnType
from roigate.engines.warehouse import Warehouse
from roigate.evidence.join import EvidenceRules

_TYPES: dict[str, ColumnType] = {"float": "float32", "double": "float"}
_TYPES |= dict.fromkeys(("byte", "short", "integer", "long", "decimal"), "exact")
_TYPES |= dict.fromkeys(("date", "timestamp", "timestamp_ntz"), "time")
_TYPES |= dict.fromkeys(("array", "map", "struct"), "nested")
_ON_THIS_MACHINE = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "8",
}
_SETTINGS = {
    # An overflow, a bad cast or a damaged file must fail the read, and not pass for fewer rows.
    "spark.sql.ansi.enabled": "true",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    # `${...}` in a user's text stays text.
    "spark.sql.variable.substitute": "false",
    # Inferring these takes longer than the query, whose expressions are long.
    "spark.sql.constraintPropagation.enabled": "false",
}


@contextmanager
def open_spark(
    tables: TableSettings, records: RecordSettings, rules: EvidenceRules, memo: str
) -> Iterator["SparkEngine"]:
    # It would print each error again, with its Java stack.
    PySparkLogger.getLogger("SQLQueryContextLogger").disabled = True
    try:
        # A new session lists its tables' files afresh.
        session = _started(tables.engine.get_secret_value() if tables.engine else "spark").newSession()
        for name, value in (_SETTINGS | {"spark.sql.session.timeZone": records.format.timezone}).items():
            session.conf.set(name, value)
        yield SparkEngine(session, tables, records, rules, memo)
    except (PySparkException, Py4JError, ConnectionError) as error:
        cause = getattr(error, "java_exception", error)
        first_line = str(cause).strip().partition("\n")[0][:400]
        mend = " Spark needs Java 17 or later." if "JAVA_GATEWAY_EXITED" in first_line else ""
        raise (InputError if isinstance(error, AnalysisException) else RoigateError)(
            f"Spark: {first_line}{mend}"
        ) from None


def _started(master: str) -> SparkSession:
    """`spark` leaves the master to spark-defaults.conf."""
    options: dict[str, Any] = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
    options |= {} if master == "spark" else {"spark.master": master}
    options |= _ON_THIS_MACHINE if master.startswith("local") else {}
    session = SparkSession.builder.appName("roigate").config(map=options).getOrCreate()
    if master not in ("spark", running := session.sparkContext.master):
        raise InputError(f"one process has one Spark, and it runs on {running}: give every model that engine")
    return session


class SparkEngine(Warehouse):
    dialect = "spark"
    functions: ClassVar = {"MICROS": "UNIX_MICROS(x)", "BINARY_ORDER": "x"}

    def __init__(self, session: SparkSession, *arguments: Any) -> None:
        self._session = session
        super().__init__(*arguments)

    def select(self, span: Span, shadows: str) -> None:
        """Spark would read the tables anew wherever a query names them, so a snapshot is taken first."""
        super().select(span, shadows)
        for name in ("table_predictions", "table_labels"):
            self._session.sql(self._whole(f"SELECT * FROM {name}")).localCheckpoint().createOrReplaceTempView(
                name
            )
        self._relations = {name: sql for name, sql in self._relations.items() if name == "ledger_shadows"}

    def run(self, statement: str) -> list[Any]:
        return [tuple(row) for row in self._session.sql(statement).collect()]

    def types(self, statement: str) -> dict[str, ColumnType]:
        fields = self._session.sql(statement).schema.fields
        return {each.name: _TYPES.get(each.dataType.typeName(), "text") for each in fields}

    def shadows_sql(self, json_literal: str) -> str:
        columns = ", ".join(
            f"{name}: {type.replace('VARCHAR', 'STRING')}" for name, type in SCORE_COLUMNS.items()
        )
        return f"SELECT INLINE(FROM_JSON({json_literal}, 'ARRAY<STRUCT<{columns}>>'))"
