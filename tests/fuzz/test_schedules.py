from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from roigate.domain.calendar import Schedule

PARIS_AUTUMN = ("Europe/Paris", datetime(2026, 10, 25, 1, tzinfo=UTC))
CLOCK_CHANGES = [
    PARIS_AUTUMN,
    ("Europe/Paris", datetime(2026, 3, 29, 1, tzinfo=UTC)),
    ("America/New_York", datetime(2026, 11, 1, 6, tzinfo=UTC)),
    ("America/Santiago", datetime(2026, 4, 5, 3, tzinfo=UTC)),
    ("Australia/Lord_Howe", datetime(2026, 4, 4, 15, tzinfo=UTC)),
]
CRONS = ["30 2 * * *", "30 1 * * *", "45 1,2 * * *", "15 * * * *", "0 3 * * 0", "10 23 * * *"]


@settings(max_examples=300)
@given(st.sampled_from(CRONS), st.sampled_from(CLOCK_CHANGES), st.integers(-130, 130))
@example("30 2 * * *", PARIS_AUTUMN, 10)
def test_a_time_lies_between_two_neighbouring_slots_across_clock_changes(cron, change, minutes):
    schedule, time = Schedule(cron, change[0]), change[1] + timedelta(minutes=minutes)
    assert schedule.latest(time) <= time < schedule.after(time) == schedule.after(schedule.latest(time))


def test_a_sixth_field_is_refused_since_tools_disagree_on_its_place():
    with pytest.raises(ValueError, match="five fields"):
        Schedule("0 3 * * 1 *")


@given(st.lists(st.from_regex(r"\*|[0-9L#W*/,?-]{1,4}|[1-7]|mon", fullmatch=True), min_size=4, max_size=5))
def test_any_fields_are_a_schedule_or_a_value_error(fields):
    with suppress(ValueError):
        schedule, now = Schedule(" ".join(fields)), PARIS_AUTUMN[1]
        assert schedule.latest(now) <= now < schedule.after(now)
