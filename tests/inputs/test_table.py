import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clearcube.inputs.table import read_series

SERIES = {
    "wavelength": [400, 450, 500, 550, 600],
    "gas": [0.5, -0.25, 0.125, 1.5, 0.75],
    "dry soil": [3.5, 2, 4.25, 1, 2.5],
}
STAND_INS = ["", "n/a", "NaN", "#N/A", "#DIV/0!", "-", "inf", "<0.01", "1.2.3"]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
layouts = st.fixed_dictionaries(
    {
        "dialect": st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
        "in_rows": st.booleans(),
        "title": st.sampled_from(["", "Lab run 12\n", "Exposure|10\n\n", "# made in 2020\n"]),
    }
)


def saved(series, dialect, in_rows, title):
    grid = [
        [name, *(str(value).replace(".", dialect[1]) for value in values)] for name, values in series.items()
    ]
    lines = map(dialect[0].join, grid if in_rows else zip(*grid, strict=True))
    return title.replace("|", dialect[0]) + "\n".join(lines)


@seeded
@given(layout=layouts, length=st.sampled_from([5, 3, 224]))
def test_a_table_of_any_length_reads_as_it_was_written(layout, length):
    found = read_series(saved(SERIES, **layout), length, any_length=length != 5)
    np.testing.assert_equal({series.name: series.values for series in found}, SERIES)


@seeded
@given(
    layout=layouts,
    name=st.sampled_from(["gas", "dry soil"]),
    spoilt=st.sets(st.integers(0, 4), min_size=1),
    stand_in=st.sampled_from(STAND_INS),
    length=st.sampled_from([5, 224]),
)
def test_empty_or_unusable_cells_are_refused_by_name(layout, name, spoilt, stand_in, length):
    values = [stand_in if index in spoilt else value for index, value in enumerate(SERIES[name])]
    with pytest.raises(ValueError, match=f"line .* of '{name}': expected a number"):
        read_series(saved(SERIES | {name: values}, **layout), length, any_length=length != 5)


@pytest.mark.parametrize(
    "text",
    [
        "7,0.5,,0.3,0.4,0.2",
        "wl,gas\n400,1\n450\n500,2\n550,3\n600,4",
        "400,1\n450,\n500,2\n550,3\n600,4",
        "1\t\t3\n4\t5\t\n1\t\t3\n4\t5\t\n1\t\t3",
        "0.5,0.1,,,\n1,2,3,4,5\n5,4,3,2,1",
        "wl,gas\nabout 400,1\n450,3\n500,2\n550,3\n600,4",
        "wl,gas\nblue,1\n450,3\n500,2\n550,3\n600,4",
        "about 400,1\n450,3\n500,2\n550,3\n600,4",
        "nan,nan,nan,nan,nan\n1,2,3,4,5",
        "name,b1,b2,b3,b4,b5\ngas,,,,,\nsoil,1,2,3,4,5",
        "400,nan,1\n450,nan,2\n500,nan,3\n550,nan,4\n600,nan,5",
    ],
)
@pytest.mark.parametrize("any_length", [False, True])
def test_a_gap_never_gives_another_reading(text, any_length):
    with pytest.raises(ValueError, match=r"^line \d"):
        read_series(text, 5, any_length=any_length)


def test_an_empty_column_of_remarks_is_no_spectrum():
    text = saved(SERIES | {"notes": [""] * 5}, ",.", False, "")
    assert [series.name for series in read_series(text, 5)] == list(SERIES)
