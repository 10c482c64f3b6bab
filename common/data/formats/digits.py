"""Preprocess a drawn or photographed digit like MNIST.

The digit is made light on dark, cropped, scaled to fit 20 x 20 pixels, and placed in a 28 x 28
image by its centre of mass.
"""

from typing import Any

import numpy as np

IMAGE_SIDE, DIGIT_SIDE = 28, 20
MIN_INTENSITY = 0.15  # fraction of the stroke intensity; lower values are background noise
MIN_STROKE_WIDTH = 0.09  # fraction of the digit's size; thinner strokes are dilated to this


def convert_to_mnist_digit(image: Any) -> np.ndarray:
    from PIL import Image
    from scipy import ndimage

    grey_pixels = np.asarray(image.convert("L"), np.float32)
    # Invert dark-on-light images, detected by negative skew relative to the local median.
    local_median = ndimage.median_filter(np.asarray(image.convert("L").resize((32, 32))), 15)
    if (
        np.mean((grey_pixels - np.asarray(Image.fromarray(local_median).resize(image.size))) ** 3)
        < 0
    ):
        grey_pixels = 255 - grey_pixels
    # Top-hat filter: the opening removes thin strokes and leaves the background, including shadows.
    foreground = grey_pixels - ndimage.grey_opening(grey_pixels, max(grey_pixels.shape) // 3 + 1)
    foreground -= np.median(foreground)
    digit = np.zeros((IMAGE_SIDE, IMAGE_SIDE), np.uint8)
    if foreground.max() < 20:  # no strokes
        return digit
    foreground /= np.median(foreground[foreground > foreground.max() / 2])
    foreground = np.where(foreground > MIN_INTENSITY, foreground, 0).clip(0, 1)

    # Ignore small connected components when cropping.
    component_labels, _ = ndimage.label(foreground > 0.3, np.ones((3, 3)))
    component_sizes = np.bincount(component_labels.ravel())
    is_stroke = (component_labels > 0) & (
        component_sizes[component_labels] >= component_sizes[1:].max() / 10
    )
    crop = ndimage.find_objects(is_stroke.astype(int))[0]
    foreground, is_stroke = foreground[crop], is_stroke[crop]
    perimeter = np.count_nonzero(is_stroke & ~ndimage.binary_erosion(is_stroke))
    if (
        radius := round(
            (MIN_STROKE_WIDTH * max(foreground.shape) - 2 * is_stroke.sum() / perimeter) / 2
        )
    ) > 0:
        foreground = ndimage.grey_dilation(np.pad(foreground, radius), 2 * radius + 1)

    height, width = (
        max(1, round(side * DIGIT_SIDE / max(foreground.shape))) for side in foreground.shape
    )
    resized_image = Image.fromarray(foreground).resize((width, height), Image.Resampling.LANCZOS)
    scaled_pixels = np.asarray(resized_image).clip(0)
    centre = ndimage.center_of_mass(scaled_pixels)
    top, left = (
        int(np.clip(round(IMAGE_SIDE / 2 - coordinate), 0, IMAGE_SIDE - length))
        for coordinate, length in zip(centre, scaled_pixels.shape)
    )
    digit[top : top + height, left : left + width] = np.rint(
        255 * np.minimum(scaled_pixels / min(1, scaled_pixels.max()), 1)
    )
    return digit
