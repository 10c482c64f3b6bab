"""IDX, .npz and libsvm files, and corrupted files of any format."""

import gzip
import io
import random
import struct
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from common.data.dataset import ReadOptions
from common.data.formats.npz import read_npz
from common.data.sources import read_training, read_with_schema
from common.errors import InputError

IMAGES = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
LABELS = np.array([0, 1, 1, 0], np.uint8)
FLAT_IMAGES = IMAGES.reshape(4, 6)


def encode_idx(array, shape=None):
    shape = shape or array.shape
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + array.tobytes()


def encode_npz(save_arrays=np.savez, **arrays):
    file = io.BytesIO()
    save_arrays(file, **arrays)
    return file.getvalue()


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="data"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write_file


def test_default_dataset_is_mnist():
    data = read_training(None)
    assert (data.X.shape, data.X.dtype, data.schema.image_shape) == ((60000, 784), "u1", (28, 28))
    assert (data.y[:3].tolist(), data.test.y[:3].tolist()) == ([5, 0, 4], [7, 2, 1])


def test_idx_directory_provides_train_and_test_sets(write_file, tmp_path):
    images_path = write_file(encode_idx(IMAGES), "train-images-idx3-ubyte")
    write_file(encode_idx(LABELS), "train-labels-idx1-ubyte")
    write_file(gzip.compress(encode_idx(IMAGES[2:])), "t10k-images-idx3-ubyte.gz")
    write_file(gzip.compress(encode_idx(LABELS[2:])), "t10k-labels-idx1-ubyte.gz")
    data = read_training(tmp_path)
    assert_array_equal(data.X, FLAT_IMAGES)
    assert (data.schema.image_shape, data.test.y.tolist()) == ((2, 3), [1, 0])
    assert_array_equal(
        read_with_schema(tmp_path, data.schema, ReadOptions(), labelled=False).X, FLAT_IMAGES[2:]
    )
    assert_array_equal(read_training(images_path).y, LABELS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_idx(IMAGES)[:-1], "is truncated"),
        (encode_idx(IMAGES)[:9], "is truncated"),
        (gzip.compress(encode_idx(IMAGES), mtime=0)[:-10], "truncated"),
        (encode_idx(IMAGES) + b"x", "longer than its header declares"),
        (encode_idx(IMAGES, (10**6, 1000, 1000)), "the limits are"),
        (encode_idx(IMAGES, (4 * 10**8, 1, 1)), "is truncated"),
        (b"<html>", "not an IDX file"),
    ],
)
def test_invalid_idx_error_names_the_file(write_file, content, message):
    with pytest.raises(InputError, match=f"train-images-idx3-ubyte .*{message}"):
        read_training(write_file(content, "train-images-idx3-ubyte").parent)


def test_keras_archive_provides_train_and_test_sets(write_file):
    path = write_file(
        encode_npz(x_train=IMAGES, y_train=LABELS[:, None], x_test=IMAGES[:1], y_test=[1.0])
    )
    data = read_training(path)
    assert (data.X.dtype, data.y.tolist(), data.test.y.tolist()) == ("u1", [0, 1, 1, 0], [1])
    assert_array_equal(
        read_with_schema(path, data.schema, ReadOptions(), labelled=True).X, FLAT_IMAGES[:1]
    )


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([True, False, True, True], [True, False, True, True]),
        ([b"a", b"b", b"a", b"b"], ["a", "b", "a", "b"]),
        (["a", "nan", "b", "a"], ["a", "b", "a"]),
        ([1.0, np.nan, 2.0, -0.0], [1, 2, 0]),
    ],
)
def test_npz_labels_are_decoded_and_missing_labels_dropped(write_file, y, expected):
    data = read_training(write_file(encode_npz(X=FLAT_IMAGES, y=y)))
    assert (repr(data.y.tolist()), len(data.X)) == (repr(expected), len(expected))


@pytest.mark.parametrize(
    ("shape", "image_shape"),
    [((2, 9), (3, 3)), ((2, 4, 5), (4, 5)), ((2, 4, 5, 1), (4, 5)), ((2, 4, 5, 3), (4, 5, 3))],
)
def test_image_shape_is_inferred_for_generators(write_file, shape, image_shape):
    data = read_training(write_file(encode_npz(x=np.zeros(shape))), task="generate")
    assert (data.schema.image_shape, data.y) == (image_shape, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            encode_npz(x=FLAT_IMAGES, y=np.array(list("abab"), object)),
            r"object array.*astype\(str\)",
        ),
        (encode_npz(data=FLAT_IMAGES), "has no x, only 'data'"),
        (encode_npz(x=FLAT_IMAGES), "has no y"),
        (encode_npz(x=FLAT_IMAGES, y=np.eye(4)), "one-hot"),
        (encode_npz(x=FLAT_IMAGES, y=[0, 1]), "each of the 4 rows"),
        (encode_npz(x=np.zeros((0, 3)), y=[]), "must be numbers of shape"),
        (encode_npz(x=FLAT_IMAGES, y=LABELS)[:-30], "corrupt"),
        (b"\x93NUMPY", "numpy.savez"),
        (b"1 1000000000:1\n", "the limits are"),
        (b"1 1:1\n0 2:x\n", "line 2: '2:x'"),
        (b"1 1:1 1:2\n", "each index once"),
        (b"1 1:1\n0 " + b"9" * 30 + b":1\n", "not a libsvm pair"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_npz_or_libsvm_is_rejected(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_training(write_file(content))


@pytest.mark.parametrize("shape", [(10**6, 10**6), (10**8,), (-1, -1)])
def test_npz_header_with_invalid_shape_is_rejected(tmp_path, shape):
    with (
        zipfile.ZipFile(tmp_path / "invalid.npz", "w") as archive,
        archive.open("x.npy", "w") as file,
    ):
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match=r"invalid\.npz"):
        read_npz(tmp_path / "invalid.npz")


def test_unused_object_array_is_ignored(write_file):
    assert (
        read_training(
            write_file(encode_npz(x=FLAT_IMAGES, y=LABELS, notes=np.array([{}])))
        ).row_count
        == 4
    )


def test_nonexistent_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent\.csv"):
        read_training(tmp_path / "absent.csv")


def test_empty_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no IDX files"):
        read_training(tmp_path)


def test_inapplicable_option_is_rejected(write_file):
    with pytest.raises(InputError, match="`sep` does not apply"):
        read_training(write_file(encode_npz(x=FLAT_IMAGES, y=LABELS)), ReadOptions(sep=";"))
    with pytest.raises(InputError, match="`target` does not apply"):
        read_training(write_file(b"1 1:1\n"), ReadOptions(target="0"))
    with pytest.raises(InputError, match="`header=False` does not apply to the built-in MNIST"):
        read_training(None, ReadOptions(header=False))


def test_libsvm_with_comments_and_query_ids_is_parsed(write_file):
    path = write_file(b"# a comment\n-1\n+1 qid:3 1:0.5 3:-2 # a note\r\n\n-1 2:1e3 \n")
    data = read_training(path)
    assert data.X.tolist() == [[0, 0, 0], [0.5, 0, -2], [0, 1000, 0]]
    assert data.y.tolist() == ["-1", "+1", "-1"]
    assert read_training(path, task="regress").y.tolist() == [-1, 1, -1]


SAMPLE_FILES = {
    "csv": b'Title\na,b,c,y\n1.5,"p, q",3,x\n2,r,,z\n\n4,r,5,x\n',
    "plain": b"a,b,y\n1,2,0\n3,4,1\n",
    "semicolons": b"y;a\r\n1;1,5\r\n2;2,25\r\n",
    "spaces": b"a b y\n1 2.5 u\n3 4 v\n",
    "gzip": gzip.compress(b"a,y\n1,x\n2,z\n", mtime=0),
    "libsvm": b"+1 1:0.5 3:2\n-1 2:1\n",
    "idx": encode_idx(IMAGES),
    "npz": encode_npz(x=IMAGES, y=LABELS),
    "compressed npz": encode_npz(np.savez_compressed, x=FLAT_IMAGES / 2, y=list("abab")),
}


def mutate_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(content) + 1)
        byte = rng.choice([rng.randrange(256), *b'\n\r\t ,;:"#.-09e'])
        content[offset : offset + rng.choice([0, 1, 1, 1, 8])] = [byte] * rng.choice(
            [0, 1, 1, 1, 3]
        )
    return bytes(content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("file_format", SAMPLE_FILES)
def test_corrupted_file_is_read_or_raises_input_error(write_file, file_format, mutation_count=100):
    task = "generate" if file_format == "idx" else "classify"
    schema = read_training(write_file(SAMPLE_FILES[file_format]), task=task).schema
    rng = random.Random(0)
    for _ in range(mutation_count):
        path = write_file(mutate_bytes(SAMPLE_FILES[file_format], rng))
        with suppress(InputError):
            data = read_training(path, task=task)
            assert data.X.shape[1] == len(data.schema.names)
        for labelled in (True, False):
            with suppress(InputError):
                data = read_with_schema(path, schema, ReadOptions(), labelled=labelled)
                assert data.X.shape[1] == len(schema.names)
