"""A table as people save it reads like a clean one, or says why not."""

import numpy as np
import pandas as pd
import pytest

from delaysweep.harness import InputError
from delaysweep.harness.table_files import Layout, read_table

CLEAN = "time,X\n0,1.5\n0.5,\n2,1250.25\n"
FRAME = pd.DataFrame({"time": [0, 0.5, 2], "X": [1.5, np.nan, 1250.25]})


def assert_clean(table):
    np.testing.assert_array_equal([table.numbers(table.require(name)) for name in FRAME], FRAME.T)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.swapcase().replace(",", " , "),
        "Run 3, plate 2 of 4\n\n" + CLEAN.replace("\n", "\n,\n\n"),
        "# a comment\n" + CLEAN.replace(",\n", ",NA\n"),
        '"time","X"\n"0","1,5"\n"0,5",""\n"2","1250,25"',
        ",time,X\n0,0,1.5\n1,0.5,\n2,2,1250.25\n",
    ],
)
def test_text_files(text, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    assert_clean(read_table(path))


def test_workbooks_and_parquet(tmp_path):
    FRAME.to_parquet(tmp_path / "table.parquet")
    assert_clean(read_table(tmp_path / "table.parquet"))
    with pd.ExcelWriter(path := tmp_path / "table.xlsx") as book:
        pd.DataFrame([["Notes"]]).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean(read_table(path, Layout("data")))
    with pytest.raises(InputError, match="About, Data"):
        read_table(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows of numbers"),
        (b"time;X\n0;1,250\n", "row 2: '1,250' could have a decimal mark or a thousands"),
        (b"time,X\n0,1\n1,2 mM\n", "row 3, column 'X': '2 mM' is not a number"),
        (b"time,X\n0,1\n1,2,5\n", "row 3: column 3 has a value but no name"),
        (b"X,time\n1,0\n#REF!,1\n", "row 3, column 'X': '#REF!' is not a number"),
        (b"time,X,X\n0,1,2\n", "two columns named 'X'"),
        (b"0,1\n1,2\n", "no header"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_names_the_cause(content, message, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(path).numbers("X")
