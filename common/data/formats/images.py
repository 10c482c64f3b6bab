"""Read one image file into an array."""

import re
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from common.errors import InputError

# Pillow supports these too, but they are data or programs: opening EPS would run Ghostscript.
NON_IMAGE_FORMATS = {"BUFR", "EPS", "FITS", "GRIB", "HDF5", "MPEG", "WMF"}
HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", re.S)
MAX_READ_SIDE = 256  # in pixels; larger images are downscaled to about this size on reading
MAX_PIXELS = 80_000_000  # in one file
MIN_8_BIT_PEAK = 16  # a 16-bit colour image that stays below this uses at most 12 of its bits
WHITE, GREY, BLACK = 255, 128, 0


@cache
def get_image_formats() -> tuple[list[str], set[str]]:
    """Return the names and the file suffixes of the image formats that may be opened."""
    from PIL import Image

    suffixes = Image.registered_extensions()
    formats = [name for name in Image.ID if name not in NON_IMAGE_FORMATS]
    return formats, {suffix for suffix, name in suffixes.items() if name in formats}


def has_image_content(path: Path) -> bool:
    """Return True if the file's content is in an image format, regardless of its suffix."""
    from PIL import Image

    formats = get_image_formats()[0]
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=formats) as file:
            return file.format != "TGA"  # TGA has no signature, so other files can match it
    except Image.DecompressionBombError:
        return True
    except Exception:  # each decoder raises different exception types
        return is_heic(path)


def is_image_file(path: Path) -> bool:
    """Return True if `path` has image content or, even if it is corrupt, an image suffix."""
    return path.suffix.lower() in get_image_formats()[1] or has_image_content(path)


def is_heic(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return HEIC.match(file.read(12)) is not None
    return False


def open_image(path: Path) -> Any:
    """Return the image with its EXIF orientation applied, or None if the file is corrupt."""
    from PIL import Image, ImageOps

    size_error = InputError(f"{path} has over {MAX_PIXELS:,} pixels: downscale it")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=get_image_formats()[0]) as file,
        ):
            if file.width * file.height > MAX_PIXELS:
                raise size_error
            file.draft("RGB", (MAX_READ_SIDE, MAX_READ_SIDE))
            is_16_bit = re.search(r";16[BLN]", str(getattr(file, "tile", ""))) is not None
            image = ImageOps.exif_transpose(file)
    except (InputError, Image.DecompressionBombError):
        raise size_error from None
    except Exception:
        if is_heic(path):
            raise InputError(f"{path} is a HEIC image: convert it to JPEG or PNG") from None
        return None
    if is_16_bit and not is_high_bit_depth(image) and is_nearly_black(image):
        raise InputError(
            f"{path} is a 16-bit colour image, which is read at 8 bits and is then nearly black: "
            "scale it to the full range, or save it as 16-bit grey"
        )
    return image


def is_nearly_black(image: Any) -> bool:
    """Return True if `image` has constant alpha, and all colour values below MIN_8_BIT_PEAK."""
    *color_extrema, (min_alpha, max_alpha) = image.convert("RGBA").getextrema()
    return (
        min_alpha == max_alpha and max(max_value for _, max_value in color_extrema) < MIN_8_BIT_PEAK
    )


def is_high_bit_depth(image: Any) -> bool:
    """Return True if `image` has more than 8 bits per channel. Such images are greyscale."""
    return image.mode[0] in "IF"


def flatten_alpha(image: Any, background: int, keep_precision: bool = False) -> Any:
    """Composite `image` onto the grey level `background`, and downscale it to MAX_READ_SIDE.

    The result is RGB, or floating point for a high-bit-depth image if `keep_precision` is True.
    Float images keep their range; 16-bit images are scaled so that white is 255.
    """
    from PIL import Image

    if is_high_bit_depth(image):
        pixels = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        pixels /= 1 if image.mode == "F" else 257
        image = Image.fromarray(pixels if keep_precision else pixels.clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        canvas = Image.new("RGBA", image.size, (background,) * 3)
        image = Image.alpha_composite(canvas, image.convert("RGBA"))
    image = image if image.mode == "F" else image.convert("RGB")
    image.thumbnail((MAX_READ_SIDE, MAX_READ_SIDE))
    return image


def is_invisible_on_white(image: Any) -> bool:
    """Return True if `image` is near-white with its shape in the alpha channel, like an icon."""
    if not image.has_transparency_data:
        return False
    min_alpha, max_alpha = image.convert("RGBA").getchannel("A").getextrema()
    return (
        min_alpha < max_alpha and np.asarray(flatten_alpha(image, WHITE)).min() > (WHITE + GREY) / 2
    )


def resize_to_array(image: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Resize an image from `flatten_alpha` to `shape`: (height, width[, channels])."""
    if image.mode == "F":
        grey_pixels = np.asarray(image.resize(shape[1::-1])).clip(*image.getextrema())
        return grey_pixels if len(shape) == 2 else grey_pixels[..., None].repeat(shape[2], axis=2)
    mode = {2: "LA", 3: "RGB", 4: "RGBA"}.get(shape[2], "L") if len(shape) > 2 else "L"
    return np.asarray(image.convert(mode).resize(shape[1::-1]))
