import pandas as pd
import pytest

from ppl.data import read
from ppl.errors import DataError, Notice

pytestmark = pytest.mark.filterwarnings("error")
HOUSES = "county,y\nC,1\nA,2\nB,3\nA,4\n"


def lists(dataset):
    return {name: array.tolist() for name, array in dataset.arrays.items()}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "groups",
    [
        "county,u\nB,20\nC,30\nA,10\n",
        '"","u"\n"B",20\n"C",30\n"A",10\n',
        '{"county": ["B", "C", "A"], "u": [20, 30, 10]}',
    ],
)
def test_a_group_table_joins_by_label(file, groups, order):
    dataset = read([file(HOUSES, "houses.csv"), file(groups)][::order])
    assert lists(dataset) == {"county": [3, 1, 2, 1], "y": [1, 2, 3, 4], "u": [10, 20, 30]}
    assert dataset.origins["county"].endswith("houses.csv")


def test_a_group_table_joins_by_number(file):
    dataset = read([{"g": [3, 1, 1, 3]}, file("g,u\n2,20\n3,30\n1,10\n")])
    assert lists(dataset) == {"g": [3, 1, 1, 3], "u": [10, 20, 30]}


def test_three_levels(file):
    counties = pd.DataFrame({"county": ["C", "A", "B"], "state": ["X", "Y", "Y"]})
    states = pd.DataFrame({"v": [2, 1]}, index=["Y", "X"])
    arrays = lists(read([file(HOUSES), counties, states]))
    assert (arrays["state"], arrays["v"]) == ([2, 2, 1], [1, 2])


def test_a_group_with_no_observations_keeps_its_code(file):
    dataset = read([{"county": ["C", "A", "C"]}, file("county,u\nB,20\nC,30\nA,10\n")])
    assert lists(dataset) == {"county": [3, 1, 3], "u": [10, 20, 30]}


def test_a_group_that_the_table_lacks_is_a_fault(file):
    dataset = read([file(HOUSES, "houses.csv"), file("county,u\nC,30\nA,10\n")])
    assert "no row for the county 'B'" in str(dataset.faults["u"])


def test_tables_keep_the_first_order_when_the_model_does_not_use_their_key(file):
    files = [file("month,y\nJan,1\nFeb,2\n", "y.csv"), file("month,x\nFeb,20\nJan,10\n")]
    assert lists(read(files, wanted={"x", "y"})) == {"month": [2, 1], "y": [1, 2], "x": [10, 20]}


def test_the_model_chooses_between_keys(file):
    files = [file("name,id\nA,2\nB,1\nA,2\n", "long.csv"), file("name,id,u\nA,2,7\nB,1,8\n")]
    assert lists(read(files, wanted={"name", "u"}))["u"] == [7, 8]
    assert lists(read(files, wanted={"id", "u"}))["u"] == [8, 7]
    with pytest.raises(DataError, match="by 'name' or by 'id'"):
        read(files)


def test_a_name_given_twice(file):
    first = file('{"N": 2, "y": [1, 2], "x": [5, 6]}', "a.json")
    assert lists(read([first, {"N": 2}]))["N"] == 2
    with pytest.raises(DataError, match=r"'y' .* in .*a\.json and in .*b\.R"):
        read([first, file("y <- c(2, 1)", "b.R")])
    with pytest.warns(Notice, match="'N' differs"):
        assert "N" in read([first, {"N": 3}], wanted={"y"}).faults


@pytest.mark.parametrize("groups", ["g,u\n1,5\n3,6\n", "g,u\n30,5\n10,6\n20,7\n"])
def test_numbers_that_are_not_all_of_the_groups_join_nothing(file, groups):
    with pytest.raises(DataError, match="different values"):
        read([{"g": [1, 2, 3, 1]}, file(groups)])


def test_known_labels_fix_the_codes(file):
    known = {"county": ("A", "B", "Hennepin")}
    dataset = read({"county": ["Hennepin", "B"]}, known_labels=known)
    assert (lists(dataset), dataset.labels) == ({"county": [3, 2]}, known)
    with pytest.raises(DataError, match=r"(?s)'Henepin'.*did you mean 'Hennepin'"):
        read({"county": ["Henepin"]}, known_labels=known)


@pytest.mark.parametrize("groups", ["county,u\nB,20\nC,30\nA,10\n", "county,u\nC,30\nA,10\n"])
def test_new_observations_from_a_few_groups(file, groups):
    files = [file("county,y\nC,1\nA,2\n", "new.csv"), file(groups)]
    arrays = lists(read(files, known_labels={"county": ("A", "B", "C")}))
    assert (arrays["county"], arrays["y"], arrays["u"][::2]) == ([3, 1], [1, 2], [10, 30])


def test_labels_that_look_alike_are_reported():
    with pytest.warns(Notice, match=r"both 'ANOKA' and 'Anoka\.'"):
        assert lists(read({"county": ["Anoka.", "ANOKA"]})) == {"county": [2, 1]}


def test_a_new_label_follows_the_fitted_ones():
    with pytest.warns(UserWarning, match="'Anoka', is a new group"):
        dataset = read({"g": ["site2", "Anoka", "site1"]}, known_labels={"g": ("site1", "site3")})
    assert dataset.labels["g"] == ("site1", "site3", "Anoka", "site2")
    assert dataset.arrays["g"].tolist() == [4, 3, 1]


def test_numbers_that_spell_fitted_labels_get_their_codes(file):
    known = {"ward": ("2", "A", "B", "C")}
    assert lists(read(file("ward\n2\n2\n"), known_labels=known)) == {"ward": [1, 1]}
    assert lists(read({"ward": 3}, known_labels=known)) == {"ward": 3}
