from datetime import timedelta

import numpy as np
import pytest

from roigate.domain.errors import InputError
from roigate.simulation.data.stream import read_stream
from roigate.simulation.data.target import read_target
from roigate.tables.read import read_columns


@pytest.fixture
def read(tmp_path):
    def stream(*lines, **options):
        (tmp_path / "rows.csv").write_text("\n".join(lines) + "\n")
        return read_stream(read_columns(tmp_path / "rows.csv", time=options.get("time")), "y", **options)

    return stream


def test_a_gap_takes_the_mean_of_the_rows_before_it_and_a_flag(read):
    stream = read("a,y", "2,5", "6,3", ",8", "100,9")
    assert stream.x.tolist() == [[2, 0], [6, 0], [4, 1], [100, 0]]


def test_categories_count_from_their_second_appearance_and_identifiers_not_at_all(read):
    stream = read("id,shop,y", "p,north,5", "q,south,3", "r,South,8", "s,north,2", "t,east,4", "u,south,7")
    assert stream.x.T.tolist() == [[0, 0, 1, 0, 0, 1], [0, 0, 0, 1, 0, 0]]


def test_a_date_and_a_clock_are_joined_and_are_no_features(read):
    lines = "Date;Time;a;y", "13/03/2004;20.00.00;7;5", "13/03/2004;18.00.00;2;3", "13/03/2004;22.00.00;4;8"
    stream = read(*lines, time="date + time", ignore=["Time"])
    assert (stream.x.tolist(), stream.row_time) == ([[2], [7], [4]], timedelta(hours=2))
    assert read(*lines, time="Date + Time").x.shape == (3, 1)
    with pytest.raises(InputError, match=r"clock time .* --time 'Date \+ Time'"):
        read(*lines, time="time")
    with pytest.raises(InputError, match="no row with a value"):
        read(lines[0], time="Date + Time")


def test_rows_without_a_label_are_left_out_and_counted(read):
    stream = read("a,y", "2,cat", "6,", "7,dog", "8,cat")
    assert stream.x[:, 0].tolist() == [2, 7, 8]
    assert (stream.target.classes, stream.target.loss.name) == (("cat", "dog"), "zero-one")
    assert stream.notes == ("Rows with no y are left out: 1.",)


def test_a_target_that_looks_like_a_missing_marker_is_pointed_out(read):
    lines = "a,y", *(f"{n % 7},{n % 12 - 3}" for n in range(30))
    assert read(*lines).notes == ()
    (note,) = read(*lines, "4,-200", "5,-200").notes
    assert "y is -200 in 2 rows" in note
    assert "--missing -200" in note


def test_an_index_among_the_features_is_pointed_out(read):
    lines = "n,a,y", *(f"{45_000 + n},{n % 7},{n % 5}" for n in range(60))
    assert "n only rises" in read(*lines).notes[0]
    assert (read(*lines, time="n").notes, read(*lines, time="n").x.shape) == ((), (60, 1))


def test_a_newest_first_file_is_turned_round_and_time_is_no_feature(read):
    stream = read("at,a,y", "2024-03-05,2,5", "2024-03-03,6,3", "2024-03-01,7,8")
    assert (stream.x.tolist(), stream.y.tolist()) == ([[7], [6], [2]], [[8], [3], [5]])
    assert stream.row_time == timedelta(days=2)


def test_a_time_column_in_no_order_needs_the_users_word(read):
    lines = "at,a,y", "2024-03-05,2,5", "2024-03-01,6,3", "2024-03-03,7,8"
    with pytest.raises(InputError, match=r"not in order of at.*--time.*--ignore"):
        read(*lines)
    assert read(*lines, time="at").x.tolist() == [[6], [7], [2]]
    assert read(*lines, ignore=["at"]).x.tolist() == [[2], [6], [7]]


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (("a,y", "2,", "3,"), {}, "no row with a value for y"),
        (("a,y", "2,3", "4,5"), {"ignore": ["a"]}, "no column to predict from"),
        (("a,y", *(f"{n}.5 kg,{n}" for n in range(60))), {}, "line 2: a holds numbers with units"),
        (("a,y", "2,3", "1e80,5"), {}, "line 3: a"),
        (("a,y", "2,cat", "4,dog"), {"loss": "squared"}, "holds text"),
        (("a,y", "2,cat", "4,cat"), {}, "2 to 100 classes"),
        (("a,y", "2,cat", "4,dog"), {"loss": "log"}, "log:positive"),
        (("a,y", "2,cat", "4,dog"), {"loss": "log:positive=owl"}, "never holds the positive class"),
        (("a,y", "2,3", "4,5"), {"loss": "pinball"}, "pinball:quantile"),
    ],
)
def test_bad_tables(read, lines, options, message):
    with pytest.raises(InputError, match=message):
        read(*lines, **options)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("zero-one", [1, 1, 0]),
        ("zero-one:threshold=0.25,positive=ill", [0, 1, 0]),
        ("log:positive=ill", -np.log([0.3, 0.4, 0.9])),
        ('cost-matrix:costs=({"ill": {"well": 40}, "well": {"ill": 2.5}})', [40, 2.5, 0]),
    ],
)
def test_losses_on_classes(loss, expected):
    target = read_target(np.array(["ill", "well", "well"], dtype=object), "y", loss)
    assert target.losses(np.array([[0.3, 0.7], [0.6, 0.4], [0.1, 0.9]]), 0) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "first", "step"),
    [("timestamp", 1793912400, 3600), ("createdAt", 1793912400000, 3600000), ("dt", 20261120, 1)],
)
def test_a_newest_first_file_whose_times_are_digits_is_turned_round(read, name, first, step):
    stream = read(f"{name},a,y", *(f"{first - n * step},{n},{n + 2}" for n in range(4)))
    assert stream.x.tolist() == [[3], [2], [1], [0]]
    assert stream.row_time == (timedelta(days=1) if step == 1 else timedelta(hours=1))


def test_rows_of_one_time_are_turned_round_with_the_rest(read):
    stream = read("day,a,y", "2024-03-05,2,5", "2024-03-05,3,5", "2024-03-01,4,8", "2024-03-01,5,8")
    assert stream.x[:, 0].tolist() == [5, 4, 3, 2]


@pytest.mark.parametrize(
    ("name", "first"), [("event_hour", 2026110320), ("seen", 1793912400), ("year", 2026), ("step", 40)]
)
def test_a_falling_column_that_may_be_the_time_needs_the_users_word(read, name, first):
    lines = f"{name},a,y", *(f"{first - n},{n},{n + 2}" for n in range(4))
    with pytest.raises(InputError, match=f"newest row came first. Pass --time '{name}'"):
        read(*lines)
    assert read(*lines, time=name).x[:, 0].tolist() == [3, 2, 1, 0]
    assert read(*lines, ignore=[name]).x[:, 0].tolist() == [0, 1, 2, 3]


def test_large_or_falling_measurements_stay_features(read):
    lines = (f"{sales},{30 - n},{n + 2}" for n, sales in enumerate((1793912400, 1293912400, 1593912400)))
    assert read("sales,days_left,y", *lines).x[0].tolist() == [1793912400, 30]
