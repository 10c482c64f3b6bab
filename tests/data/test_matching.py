"""Test and prediction files are parsed with the training schema."""

import numpy as np
import pytest
from model_cases import save_and_load
from numpy.testing import assert_array_equal

from common.data.dataset import ReadOptions
from common.data.sources import read_training, read_with_schema
from common.errors import InputError

NAN = np.nan
TRAINING_CSV = "a,b,y\n1,red,x\n2,blue,z\n"


@pytest.fixture
def read_new_file(tmp_path):
    def read_new_file(training_content, new_content, labelled=False, keep=(), **options):
        """Parse `new_content` with the saved and reloaded schema of `training_content`."""
        (tmp_path / "train").write_bytes(training_content.encode())
        (tmp_path / "new").write_bytes(new_content.encode())
        schema = read_training(tmp_path / "train", ReadOptions(**options)).schema
        loaded_schema = save_and_load(schema, tmp_path)
        return read_with_schema(
            tmp_path / "new", loaded_schema, ReadOptions(), labelled=labelled, keep=keep
        )

    return read_new_file


@pytest.mark.parametrize(
    "new_content",
    [
        "a,b\n5,blue\n",
        "b,a\nblue,5\n",
        "a,b,c\n5,blue,what\n",
        "Y;B;A\n;blue;5\n",
        "New rows\n\na,b\n5,blue\n\n",
        "5,blue\n",
        "5,blue,x\n",
    ],
)
def test_columns_are_matched_by_name_or_position(read_new_file, new_content):
    data = read_new_file(TRAINING_CSV, new_content)
    assert (data.X.tolist(), data.y) == ([[5, 1]], None)


@pytest.mark.parametrize(
    ("new_content", "message"),
    [
        ("a\n5\n", "lacks 'b'"),
        ("c,d\n5,blue\n", "lacks 'a', 'b'"),
        ("5,blue,x,7\n", "has 4 columns.*expects 3 or 2"),
        ("a,b\nfive,blue\n", "line 2: 'five' is not a number"),
        ("five,blue\n", "line 1: 'five' is not a number"),
        ("1 1:5\n", "the model has text columns"),
    ],
)
def test_schema_mismatch_is_rejected(read_new_file, new_content, message):
    with pytest.raises(InputError, match=message):
        read_new_file(TRAINING_CSV, new_content)


def test_unseen_category_and_empty_cell_are_missing(read_new_file):
    assert_array_equal(read_new_file(TRAINING_CSV, "a,b\n,green\n3,7\n").X, [[NAN, NAN], [3, NAN]])


def test_headerless_file_is_read_with_or_without_target(read_new_file):
    training_content = "T,2,8,u\nI,5,12,v\n"
    for new_content in ["I,3,4,v\n", "3,4,v\n", "3,v\n", "p,q,r\n3,4,v\n", "3,4,v,,\n"]:
        assert read_new_file(training_content, new_content, target="0", drop=("2",)).X.tolist() == [
            [3, 1]
        ]


def test_row_of_known_categories_is_not_a_header(read_new_file):
    assert read_new_file("x,b,y\nx,u,p\nw,v,q\n", "w,u\nx,v\n").X.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("sep", ",\t")
def test_empty_rows_are_preserved(read_new_file, sep):
    new_content = "a,b\n,\n3,red\n\n,\n".replace(",", sep)
    assert_array_equal(read_new_file(TRAINING_CSV, new_content).X, [[NAN, NAN], [3, 0], [NAN, NAN]])


def test_empty_lines_in_single_column_file_are_missing(read_new_file):
    assert_array_equal(read_new_file("a,y\n1,x\n", 'a\n1\n\n""\n4\n\n').X[:, 0], [1, NAN, NAN, 4])


def test_single_column_is_not_split_at_commas_or_spaces(read_new_file):
    assert read_new_file("a;y\n0,5;x\n", "1,5\n2,5\n").X.tolist() == [[1.5], [2.5]]
    training_content = "home town,y\nNew York,x\nLos Angeles,z\n"
    assert read_new_file(training_content, "home town\nLos Angeles\n").X.tolist() == [[1]]


def test_decimal_mark_is_inherited_from_training(read_new_file):
    assert read_new_file("a;b;y\n0,5;1;x\n", "a;b\n1,234;2.000\n").X.tolist() == [[1.234, 2000]]


def test_case_option_is_inherited_from_training(read_new_file):
    assert read_new_file(TRAINING_CSV, "a,b\n5,BLUE\n", case="fold").X.tolist() == [[5, 1]]
    assert_array_equal(read_new_file(TRAINING_CSV, "a,b\n5,BLUE\n", case="keep").X, [[5, NAN]])


def test_numeric_strings_match_training_categories(read_new_file):
    training_content = "a,y\n" + "2,x\n4,z\nmore,x\n" * 3
    assert read_new_file(training_content, "a\n4\n2.0\n").X.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("training_labels", "new_labels", "expected"),
    [
        (["1", "2", "x"], ["2", "1"], ["2", "1"]),
        (["1", "2"], ["2.0", "3"], [2, 3]),
        (["-1", "+1"], ["1", "-1"], ["+1", "-1"]),
        (["cat", "dog"], ["dog", "", "hamster"], ["dog", "hamster"]),
        (["-1", "1"], ["1", "other"], [1, -2]),
    ],
)
def test_labels_are_mapped_to_training_labels(read_new_file, training_labels, new_labels, expected):
    file_contents = [
        "a,y\n" + "".join(f"0,{label}\n" for label in labels)
        for labels in (training_labels, new_labels)
    ]
    data = read_new_file(*file_contents, labelled=True)
    assert (data.y.tolist(), len(data.X)) == (expected, len(expected))


def test_labelled_file_requires_target_column(read_new_file):
    with pytest.raises(InputError, match="no target column 'y'"):
        read_new_file(TRAINING_CSV, "a,b\n5,red\n", labelled=True)


def test_passthrough_columns_preserve_original_strings(read_new_file):
    data = read_new_file(TRAINING_CSV, "id,a,b\n007,1.50,red\nNA,2,red\n", keep=("id", "1"))
    assert data.passthrough_columns == {"id": ["007", "NA"], "a": ["1.50", "2"]}
    assert data.X.tolist() == [[1.5, 0], [2, 0]]


def test_libsvm_feature_count_matches_model(read_new_file):
    training_content = "+1 1:1 3:2\n-1 2:1\n"
    data = read_new_file(training_content, "1 1:5\n-1\n-1 2:1 9:4\n", labelled=True)
    assert data.X.tolist() == [[5, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert data.y.tolist() == ["+1", "-1", "-1"]
    assert read_new_file(training_content, "2:7\n").X.tolist() == [[0, 7, 0]]
    assert read_new_file("1 0:1 2:2\n", "1 1:5\n").X.tolist() == [[0, 5, 0]]


def test_table_is_accepted_for_libsvm_schema(read_new_file):
    data = read_new_file("1 1:1 2:2\n0 1:3\n", "label,p,q\n0,5,6\n", labelled=True)
    assert (data.X.tolist(), data.y.tolist()) == ([[5, 6]], [0])


def test_header_only_file_yields_zero_rows(read_new_file):
    assert read_new_file(TRAINING_CSV, "a,b\n").X.shape == (0, 2)


def test_date_format_may_differ_and_date_order_is_inherited(read_new_file):
    training_content = "day,y\n14/03/1970,x\n"
    for new_content in ["day\n02/01/1970\n", "day\n1970-01-02\n", "2 Jan 1970\n"]:
        assert read_new_file(training_content, new_content).X.tolist() == [[86_400]]
    assert read_new_file("day,y\n1970-03-14,x\n", "day\n01/02/1970\n01/13/1970\n").X[0, 0] == 86_400
    with pytest.raises(InputError, match="`date_order"):
        read_new_file("day,y\n1970-03-14,x\n", "day\n02/01/1970\n")


def test_codes_match_without_leading_zeros(read_new_file):
    assert read_new_file("zip,y\n00501,x\n10001,z\n", "zip\n10001\n501\n").X.tolist() == [[1], [0]]


def test_custom_na_values_are_inherited_from_training(read_new_file):
    assert np.isnan(read_new_file("a,y\n-9,x\n1,z\n", "a\n-9.0\n", missing=("-9",)).X).all()


def test_single_text_column_is_not_split_at_commas(read_new_file):
    training_content = "note,y\nsee you at six,x\nwin a free prize,z\n"
    for new_content in [
        "note\nwell, see you, then\nno, not, now\n",
        "well, see you, then\nno, not, now\n",
    ]:
        assert read_new_file(training_content, new_content).texts[0].documents == [
            "well, see you, then",
            "no, not, now",
        ]


def test_libsvm_index_base_must_be_unambiguous_for_table_schema(read_new_file):
    training_content = "a,b,c,y\n1,2,3,x\n"
    assert (
        read_new_file(training_content, "1:5 3:7\n").X.tolist()
        == read_new_file(training_content, "0:5 2:7\n").X.tolist()
        == [[5, 0, 7]]
    )
    with pytest.raises(InputError, match="from 0 to 2 or from 1 to 3"):
        read_new_file(training_content, "1:5 2:7\n")


@pytest.mark.parametrize(
    ("training_content", "new_content"),
    [
        ("a;y\n14/03/2020;x\n", "a\n01/02/2020\n01/13/2020\n"),
        ("a;y\n3/14/20 10:00;x\n", "a\n1/2/20 9:00\n13/1/20 9:00\n"),
        ("a;y\n0,5;x\n", "a\n1,250\n2.5\n"),
        ("a;y\n0.5;x\n", "a\n1.250\n2,5\n"),
        ("a;y\n2 kg;x\n", "a\n3 kg\n3 lb\n"),
    ],
)
def test_row_with_conflicting_format_is_rejected(read_new_file, training_content, new_content):
    with pytest.raises(InputError, match="line 3"):
        read_new_file(training_content, new_content)


def test_different_decimal_mark_is_accepted_if_unambiguous(read_new_file):
    assert read_new_file("a,b,y\n0.5,1,x\n", "a;b\n2,5;3\n0,125;4\n").X.tolist() == [
        [2.5, 3],
        [0.125, 4],
    ]


def test_century_and_unit_are_inherited_from_training(read_new_file):
    data = read_new_file(
        "born,size,y\n13/01/30,2 kg,x\n13/01/75,3 kg,z\n", "born,size\n01/01/20,4\n"
    )
    assert data.X.tolist() == [[np.datetime64("1920-01-01", "s").astype(float), 4]]
