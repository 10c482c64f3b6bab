"""The options that both generators share."""

from typing import Annotated

from common.cli.command import (
    OUTPUT_PATH,
    AnnotatedType,
    data_option,
    model_option,
    output_option,
    shared_options,
    stack_decorators,
)
from common.errors import MAX_CELLS
from common.models.params import Range

MAX_SAMPLES = 1_000_000

GENERATOR_HELP = {
    "batch": "Images in a mini-batch.",
    "epochs": "Passes over the training images.  [default: based on the image count]",
    "state_dim": "Size of the latent vector, 2 to 256.",
    "width": "Units in the narrowest hidden layer.",
    "per_class": "Train an unconditional model of half the width for each class.",
}

generator_options = stack_decorators(
    shared_options,
    data_option("--classes", metavar="A,B", help="Train on, or draw, only these classes."),
    output_option(
        "--samples",
        type=AnnotatedType(Annotated[int, Range(1, MAX_SAMPLES)]),
        help=f"Write N images to --output: up to {MAX_SAMPLES:,}, and {MAX_CELLS:,} values in all.",
    ),
    output_option("--output", type=OUTPUT_PATH, help="The .npz for --samples, with x and y."),
    output_option("--interpolate", is_flag=True, help="Plot interpolations in the latent space."),
    model_option("--unconditional", is_flag=True, help="Ignore the labels in training."),
)
