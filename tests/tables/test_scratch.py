"""An instance that is used again keeps nothing of the work before."""

import duckdb
import pytest

from roigate.tables.scratch import scratch_database, second_connection

LEFT = (
    "SELECT table_name FROM information_schema.tables UNION ALL "
    "SELECT function_name FROM duckdb_functions() WHERE NOT internal"
)


def test_nothing_is_left_for_the_next_piece_of_work():
    with scratch_database(77) as (database, first_folder):
        zone = database.execute("SELECT current_setting('TimeZone')").fetchall()
        database.execute("CREATE TABLE a AS SELECT 7; CREATE TEMP VIEW b AS FROM a; CREATE MACRO c() AS 3")
        database.execute("SET TimeZone = 'Asia/Kathmandu'")
        with second_connection(database) as other:
            assert other.execute("FROM a").fetchall() == [(7,)]
    with scratch_database(77) as (database, folder):
        assert database.execute(LEFT).fetchall() == []
        assert database.execute("SELECT current_setting('TimeZone')").fetchall() == zone
        assert folder.exists()
        assert not first_folder.exists()


def test_work_at_the_same_time_is_kept_apart():
    with scratch_database(77) as (outer, _), scratch_database(77) as (inner, _):
        outer.execute("CREATE TABLE a AS SELECT 7")
        with pytest.raises(duckdb.CatalogException):
            inner.execute("FROM a")


def test_work_can_go_to_disk_after_other_work_did():
    for _ in range(2):
        with scratch_database(20) as (database, folder):
            database.execute("CREATE TABLE a AS SELECT hash(i), hash(-i) FROM range(2_000_000) t(i)")
            assert (folder / "spill").exists()


def test_notes_of_freed_buffers_do_not_pile_up():
    notes = []
    for _ in range(600):
        with scratch_database(78) as (database, _):
            database.execute("SELECT i::TEXT, count(*) FROM range(50) t(i) GROUP BY 1 ORDER BY 1").fetchall()
            notes += database.execute("SELECT sum(approximate_size) FROM duckdb_eviction_queues()").fetchone()
    assert 0 < max(notes[300:]) < 1.2 * max(notes[:300])
