"""Image files and directories: decoding, class labels, and train/test subdirectories."""

import csv
import io
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from common import load
from common.data.dataset import ReadOptions
from common.data.formats import images
from common.data.formats.images import open_image
from common.data.sources import read_training, read_with_schema
from common.errors import InputError


def write_16_bit_png(path, pixels):
    """Encode `pixels` directly, because Pillow cannot write a 16-bit colour PNG."""
    height, width, channel_count = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {3: 2, 4: 6}[channel_count], 0, 0, 0)
    compressed_pixels = zlib.compress(
        b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    )
    content = b"\x89PNG\r\n\x1a\n"
    for chunk in b"IHDR" + header, b"IDAT" + compressed_pixels, b"IEND":
        content += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    path.write_bytes(content)


@pytest.mark.parametrize(("channel_count", "max_value"), [(3, 250), (4, 4095)])
def test_low_range_16_bit_color_png_is_rejected(tmp_path, rng, channel_count, max_value):
    pixels = rng.integers(max_value, size=(8, 8, channel_count))
    pixels[..., 3:] = 65_535
    write_16_bit_png(tmp_path / "t.png", pixels)
    with pytest.raises(InputError, match="16-bit colour"):
        open_image(tmp_path / "t.png")
    pixels[..., :3] *= 65_535 // max_value
    write_16_bit_png(tmp_path / "t.png", pixels)
    assert_array_equal(open_image(tmp_path / "t.png"), pixels >> 8)


@pytest.fixture
def image_directory(tmp_path, rng):
    """Red and blue images of mixed sizes and formats, a text file and a truncated PNG."""
    for name in "red", "blue":
        (tmp_path / "images" / name).mkdir(parents=True)
        for i in range(10):
            size = tuple(rng.integers(20, 300, 2).tolist())
            Image.new("RGB", size, name).save(
                tmp_path / f"images/{name}/{i}.{'png' if i % 2 else 'JPG'}"
            )
    (tmp_path / "images/red/notes.txt").write_text("not an image")
    (tmp_path / "images/red/truncated.png").write_bytes(
        (tmp_path / "images/red/1.png").read_bytes()[:40]
    )
    return tmp_path / "images"


def test_training_skips_invalid_files_and_prediction_rejects_them(cli, image_directory):
    result = cli("svm", "--data images --test images --save m.npz --json")
    assert result.report["accuracy"] == 1 and result.report["data"]["train_rows"] == 20
    assert "1 file(s) that are not images" in result.err and "1 corrupt" in result.err
    assert "truncated.png is corrupt" in cli("svm", "--load m.npz --predict images").error
    (image_directory / "red/truncated.png").write_bytes(b"")
    assert "truncated.png is corrupt" in cli("svm", "--load m.npz --predict images").error


def test_predictions_include_image_paths(cli, image_directory):
    assert cli("svm", "--data images --test images --save m.npz").status == 0
    (image_directory / "red/truncated.png").unlink()
    result = cli("svm", "--load m.npz --predict images")
    assert result.status == 0, result.err
    rows = list(csv.DictReader(io.StringIO(result.out)))
    assert len(rows) == 20 and all(
        Path(row["file"]).parent.name == row["prediction"] for row in rows
    )
    result = cli("svm", "--load m.npz --predict images/red/1.png")
    assert result.status == 0 and result.out.splitlines()[1].startswith("red,")


def test_only_generators_accept_directory_without_classes(cli, image_directory):
    assert "subdirectory" in cli("svm", "--data images/red").error
    report = cli("vae", "--data images/red --epochs 1 --width 4 --json").report
    assert report["data"]["features"] == 3072


def test_output_cannot_overwrite_input_image(cli, image_directory):
    for arguments in (
        "--data images --plot images/red/1.png",
        "--data images --save images/blue/0.JPG",
    ):
        assert "would replace" in cli("svm", arguments).error


def test_train_and_test_directories_are_not_classes(image_directory, tmp_path):
    (tmp_path / "set").mkdir()
    shutil.copytree(image_directory, tmp_path / "set/train")
    shutil.copytree(image_directory, tmp_path / "set/test")
    data = read_training(tmp_path / "set")
    assert data.schema.classes == ["blue", "red"] and data.test.row_count == 20


def test_exif_rotation_alpha_and_bit_depth_are_normalized(tmp_path):
    expected = np.zeros((6, 4), np.uint8)
    expected[:2] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: rotate 90 degrees clockwise
    Image.fromarray(np.rot90(expected)).save(tmp_path / "a.png", exif=exif)
    Image.fromarray(np.dstack([0 * expected] * 3 + [255 - expected])).save(tmp_path / "b.png")
    Image.fromarray(expected.astype(np.uint16) * 257).save(tmp_path / "c.png")
    data = read_training(tmp_path, task="generate")
    assert data.schema.image_shape == (6, 4) and (expected.ravel() == data.X).all()


def test_image_over_pixel_limit_is_rejected(tmp_path, monkeypatch):
    Image.new("L", (4, 6)).save(tmp_path / "a.png")
    monkeypatch.setattr(images, "MAX_PIXELS", 20)
    with pytest.raises(InputError, match="over 20 pixels"):
        read_training(tmp_path, task="generate")


def test_photographed_digits_are_classified(cli, examples, rng):
    digits = np.load(ROOT / "tests/saved_models/digits.npz")
    for i, (pixels, label) in enumerate(zip(digits["x"], digits["y"])):
        background = np.linspace(140, 200, 500) + rng.normal(0, 4, (400, 500))
        image = Image.fromarray(background.astype(np.uint8))
        digit_mask = Image.fromarray(pixels).resize((200, 200))
        image.paste(30, tuple(rng.integers(190, size=2).tolist()), digit_mask)
        Path(f"photos/{label}").mkdir(parents=True, exist_ok=True)
        (ImageOps.invert(image) if i % 5 == 0 else image).save(f"photos/{label}/{i}.jpg")
    assert cli("svm", "--limit 2000 --save m.npz --test photos --json").report["accuracy"] > 0.95
    result = cli("svm", "--load m.npz --predict digits")
    assert result.status == 0, result.err
    rows = csv.DictReader(io.StringIO(result.out))
    predictions = {Path(row["file"]).stem: row["prediction"] for row in rows}
    assert predictions == {"two": "2", "three": "3", "four": "4", "seven": "7"}


def write_bar_images(rng, directory, to_image=Image.fromarray, suffix="png", images_per_class=20):
    """Write images of horizontal and vertical bars; `to_image` converts each uint8 array."""
    for label in "horizontal", "vertical":
        (Path(directory) / label).mkdir(parents=True)
        for i in range(images_per_class):
            pixels, (top, left) = np.zeros((16, 16), np.uint8), rng.integers(1, [12, 5])
            pixels[top : top + 3, left : left + 10] = rng.integers(200, 256)
            to_image(pixels if label == "horizontal" else pixels.T).save(
                f"{directory}/{label}/{i}.{suffix}"
            )


def make_rgba_converter(color):
    return lambda alpha: Image.fromarray(np.dstack([np.full_like(alpha, color)] * 3 + [alpha]))


@pytest.mark.parametrize(
    ("to_image", "suffix"),
    [
        (lambda pixels: Image.fromarray(pixels / np.float32(300)), "tif"),
        (lambda pixels: Image.fromarray(pixels * np.float32(40) - 1000), "tif"),
        (lambda pixels: Image.fromarray(90 + pixels.astype(np.uint16) // 3), "png"),
        (lambda pixels: Image.fromarray(pixels.astype(np.int32) // 50), "tif"),
        (make_rgba_converter(255), "png"),
        (lambda pixels: make_rgba_converter(245)(pixels).convert("LA"), "tif"),
        (Image.fromarray, "pgm"),
        (Image.fromarray, "tga"),
    ],
)
def test_pixel_range_is_preserved_and_independent_of_batch(cli, rng, to_image, suffix):
    write_bar_images(rng, "images", to_image, suffix)
    assert cli("svm", "--data images --cv 4 --save m.npz --json").report["accuracy"] > 0.95
    data, schema = read_training("images"), load("m.npz").trained_model.schema
    single_image_data = read_with_schema(
        f"images/horizontal/0.{suffix}", schema, ReadOptions(), labelled=False
    )
    assert np.array_equal(single_image_data.X[0], data.X[0])


def test_big_tiff_is_read(cli, rng):
    write_bar_images(rng, "images")
    # Header, one IFD of nine entries, a null next-IFD offset, and 2 x 2 pixels
    tags = {256: 2, 257: 2, 258: 8, 259: 1, 262: 1, 273: 212, 277: 1, 278: 2, 279: 4}
    entries = b"".join(struct.pack("<HHQQ", tag, 4, 1, value) for tag, value in tags.items())
    Path("big").write_bytes(struct.pack("<2sHHHQQ", b"II", 43, 8, 0, 16, 9) + entries + bytes(12))
    result = cli("svm", "--data images --predict big")
    assert result.status == 0 and result.out.count("\n") == 2


def test_heic_is_rejected_with_conversion_hint(cli, rng):
    write_bar_images(rng, "images")
    Path("images/horizontal/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    for arguments in "--data images", "--limit 50 --predict images/horizontal/phone.HEIC":
        assert "convert it to JPEG" in cli("svm", arguments).error


@pytest.mark.parametrize(
    ("image_counts", "expected_row_counts"),
    [
        ({"Training": 9, "Testing": 2}, (18, 4)),
        ({"seg_train": 9, "TEST set": 2}, (18, 4)),
        ({"train": 9, "val": 3}, (18, 6)),
        ({"train": 9, "Validation": 3, "test": 2}, (24, 4)),
    ],
)
def test_common_split_directory_names_are_recognized(cli, rng, image_counts, expected_row_counts):
    for split_name, image_count in image_counts.items():
        write_bar_images(rng, f"set/{split_name}", images_per_class=image_count)
    data = read_training("set")
    assert data.schema.classes == ["horizontal", "vertical"]
    assert (data.row_count, data.test.row_count) == expected_row_counts


def test_unused_split_directories_emit_notices(cli, rng):
    write_bar_images(rng, "set/train")
    shutil.copytree("set/train/horizontal", "set/test")
    shutil.copytree("set/train/horizontal", "set/spare")
    result = cli("svm", "--data set --predict set/test --output o.csv --json")
    assert result.report["split"] == "shuffled" and result.report["accuracy"] == 1
    assert "test has no class subdirectories" in result.err and "skipped spare" in result.err


def test_nested_class_directories_are_rejected(cli, rng):
    for day in "monday", "tuesday":
        write_bar_images(rng, f"days/{day}")
    assert "monday contains directories of images" in cli("svm", "--data days").error


def test_train_directory_with_a_sibling_class_directory_is_a_class(tmp_path, rng):
    write_bar_images(rng, tmp_path)
    (tmp_path / "horizontal").rename(tmp_path / "train")
    assert read_training(tmp_path).schema.classes == ["train", "vertical"]
