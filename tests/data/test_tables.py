import openpyxl
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from ppl.data import read, read_text
from ppl.errors import DataError, Notice, UsageError

pytestmark = pytest.mark.filterwarnings("error")
PLAIN = "town,y,ok\nSão Paulo,1.5,TRUE\nBern,NA,FALSE\nBern,-2,TRUE\n"
ROWS = [["town", "y", "ok"], ["São Paulo", 1.5, True], ["Bern", None, False], ["Bern", -2, True]]
SAVED = {
    "plain": PLAIN,
    "excel": b"\xef\xbb\xbf" + PLAIN.replace("\n", "\r\n").replace("NA", "").encode(),
    "windows": PLAIN.encode("cp1252"),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "old mac": PLAIN.replace("\n", "\r"),
    "semicolons": PLAIN.replace(",", ";").replace(".", ","),
    "tabs and commas": PLAIN.replace(",", "\t").replace(".", ","),
    "quoted commas": PLAIN.replace("1.5", '"1,5"'),
    "declared": "sep=;\n" + PLAIN.replace(",", ";"),
    "padded": PLAIN.replace(",", " , "),
    "trailing commas": PLAIN.replace("\n", ",,\n") + ",,,,\n\n",
    "title": "Survey of 2020, by town\n\n" + PLAIN,
    "padded title": "Survey,,\n,,\n" + PLAIN,
    "comments": "# made by hand, with care, in a day, or two\n" + PLAIN,
    "pandas": ",town,y,ok\n0,São Paulo,1.5,True\n1,Bern,,False\n2,Bern,-2.0,True\n",
    "write.csv": '"","town","y","ok"\n"1","São Paulo",1.5,T\n"2","Bern",NA,F\n"3","Bern",-2,T\n',
    "write.table": '"town" "y" "ok"\n"1" "São Paulo" 1.5 T\n"2" "Bern" NA F\n"7" "Bern" -2 T\n',
    "aligned": '  town    y  ok\n"São Paulo"  1.5   1\n  Bern   NA   0 \n  Bern\t-2   1\n',
}


def assert_is_the_table(dataset):
    assert dataset.labels == {"town": ("Bern", "São Paulo")}
    assert list(dataset.arrays) == ["town", "y", "ok"]
    assert_array_equal(list(dataset.arrays.values()), [[2, 1, 1], [1.5, nan, -2], [1, 0, 1]])


@pytest.mark.parametrize("wanted", [None, {"y", "town", "mu"}])
@pytest.mark.parametrize("form", SAVED)
def test_saved_forms(file, form, wanted):
    assert_is_the_table(read(file(SAVED[form]), wanted=wanted))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("Bern,NA", "\n,,\nBern,NA"), "skipped blank rows, from row 3"),
        (PLAIN.replace("Bern,NA", "# lost, sadly\nBern,NA"), "from row 3"),
        (PLAIN + "Total,-0.5,2\n", "totals from row 5"),
        (PLAIN + "\nCollected in May\n", "from row 6"),
        ("n,3,\n" + PLAIN, "row 2 was taken as the header"),
    ],
)
def test_skipped_rows_are_reported(file, text, message):
    with pytest.warns(Notice, match=message):
        assert_is_the_table(read(file(text)))


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("y\n1,5\n2,25\n", [1.5, 2.25]),
        ("Weights\ny\n1\nNA\n3\n", [1, nan, 3]),
        ("x,y\n1,2\nNA,NA\n3,4\n", [2, nan, 4]),
        ("x,y\n1,2\n3,\n5\n", [2, nan, nan]),
        ("x;y\n1;1,234\n", [1.234]),
        ("# x y\n1e0 2e0\n3e0 4e0\n", [2, 4]),
        ("x,y\n1,0.30000000000000004\n", [0.1 + 0.2]),
        ("y\nNew York\nSan Jose\nNew York\n", [1, 2, 1]),
        ("x,y\n1,A\n2,B\n3,7\n4,None\n", [2, 3, 1, 4]),
        ("Study,Pumps\nx,y\n1,2\n", [2]),
        ("site,arm,y\nA,B,1\nA,C,2\n", [1, 2]),
        ("y for a and b\ng,y\nSt Paul,1\nSt Louis,2\n", [1, 2]),
        ("x;y\n1;2\n3\n4\n5\n", [2, nan, nan, nan]),
        ("y,2019,2020\n1,2,3\n", [1]),
    ],
)
def test_columns(file, text, y):
    assert_array_equal(read(file(text), wanted={"y", "a", "b"}).arrays["y"], y)


def test_a_gap_in_a_lone_column_is_missing(file):
    with pytest.warns(Notice, match="missing values, from row 3"):
        assert_array_equal(read(file("y\n1\n\n3\n\n")).arrays["y"], [1, nan, 3])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "oops"], "row 5 has 'oops'"),
        (["1.5", "lost", "lost", "gone"], "row 4 has 'lost'"),
        (["1", "?", "?", "?"], r"row 4 has '\?'"),
        (["5%", "7%"], "row 3 has '5%'"),
        (['"1,234"', '"2,500"'], "row 3 has '1,234'"),
        (["12 kg", "13 kg"], "no unit"),
    ],
)
def test_a_stray_word_is_a_fault_that_names_its_row(file, cells, message):
    dataset = read(file("Title\nx,y\n" + "".join(f"0,{cell}\n" for cell in cells)))
    assert list(dataset.arrays) == ["x"]
    with pytest.raises(DataError, match=f"(?s)data.txt.*{message}"):
        raise dataset.faults["y"]


def test_a_repeated_header_is_a_fault(file):
    assert "given twice" in str(read(file("y,x,y\n1,2,3\n")).faults["y"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "empty"),
        ("1,2\n3,4\n", "column names"),
        ("x,y\n", "column names"),
        ("x,y\n1,2\n3,4,5\n", "row 3 has more cells"),
        ("x,y\n" + "1,2\n" * 300 + "3,4,5\n", "row 302 has more cells"),
        ('x,y\n1,2\n3,"4\n5,6\n', "row 3 is never closed"),
        ("x y z\n1 2 3\n4   6\n", "row 3 has 2 cells"),
        (bytes(range(256)), "not a text file"),
        (b"PK\x03\x04 broken", "cannot read the file as .xlsx"),
        (b"\xd0\xcf\x11\xe0", "old or encrypted"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_bad_files(file, content, message):
    with pytest.raises(DataError, match=message):
        read(file(content))


def test_paths_that_cannot_be_read(tmp_path):
    with pytest.raises(UsageError, match="no such file"):
        read_text(tmp_path / "absent")
    with pytest.raises(UsageError, match="directory"):
        read_text(tmp_path)
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(2**30 + 1)
    with pytest.raises(DataError, match="1 GiB"):
        read_text(tmp_path / "huge")


@pytest.mark.parametrize("text", ["τ ~ Gamma(1, 1)\n", "y\n", "", "# ±±± → ∞ ≤≥\n", "a ~{b~}\n"])
def test_utf8_text_is_unchanged(file, text):
    assert read_text(file(text)) == text


def test_a_workbook_gives_the_sheets_that_the_model_needs(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these data"])
    book.active.append(["Collected in May"])
    sheet = book.create_sheet("Towns")
    for row in [["Survey"], [], *ROWS]:
        sheet.append(row)
    groups = book.create_sheet("Groups")
    for row in [["town", "u"], ["São Paulo", 20], ["Bern", 10]]:
        groups.append(row)
    book.save(tmp_path / "book.xlsx")

    assert_is_the_table(read(tmp_path / "book.xlsx", wanted={"y"}))
    assert_array_equal(read(tmp_path / "book.xlsx", wanted={"town", "u"}).arrays["u"], [10, 20])
    with pytest.warns(Notice, match=r"\[Towns\]: of 3 sheets"):
        assert_is_the_table(read(tmp_path / "book.xlsx"))


def test_a_lone_column_keeps_the_gaps_that_pandas_writes_at_its_ends(file):
    assert_array_equal(read(file('y\n""\n1\n2\n""\n""\n')).arrays["y"], [nan, 1, 2, nan, nan])
