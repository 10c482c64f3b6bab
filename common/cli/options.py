"""The options that the classifiers share, by the section of --help that lists them."""

from common.cli.command import (
    INPUT_OR_STDIN,
    INPUT_PATH,
    OUTPUT_PATH,
    AnnotatedType,
    data_option,
    make_option_type,
    model_option,
    output_option,
    scoring_option,
    shared_options,
    stack_decorators,
)
from common.config import DEFAULT_TEST_SIZE
from common.models.params import ClassWeight
from common.tasks.metrics import CLASSIFICATION_METRICS, REGRESSION_METRICS

regression_option = stack_decorators(
    model_option("--regression", is_flag=True, help="Predict a number, not a class."),
    model_option(
        "--log_target",
        is_flag=True,
        help="Fit the logarithm of the target, so that errors are relative.",
    ),
    model_option(
        "--lags/--no_lags",
        default=None,
        help="Forecast series from their own past.  [default: a backtest decides]",
    ),
    output_option(
        "--horizon",
        type=make_option_type("horizon"),
        help="Forecast N steps past the end of each series.  [default: as far as the rows to "
        "predict or score]",
    ),
    output_option(
        "--interval",
        type=make_option_type("interval"),
        help="Add lower and upper bounds that cover this fraction of the targets, such as 0.9.",
    ),
)

feature_options = stack_decorators(
    model_option(
        "--class_weight",
        type=AnnotatedType(ClassWeight),
        help="Weight each class inversely to its frequency.  [default: equal row weights]",
    ),
    model_option(
        "--calibration/--no_calibration",
        default=None,
        help="Calibrate the probabilities on out-of-fold predictions.  [default: on]",
    ),
    model_option(
        "--reduce",
        type=make_option_type("reduce"),
        help="Reduce the number of features.  [default: lda for images, else none]",
    ),
    model_option(
        "--dims",
        type=make_option_type("dims"),
        help="Output dimensions of --reduce.  [default: per model for images; else classes - 1 "
        "for lda, 50 for pca]",
    ),
    model_option(
        "--edges/--no_edges", default=None, help="Extract edge features from images.  [default: on]"
    ),
    model_option(
        "--patches",
        type=make_option_type("patches"),
        help="Filters to learn from image patches; 0 for none.  [default: 64 with edges; 0 on "
        "MNIST]",
    ),
    model_option(
        "--pixels",
        is_flag=True,
        help="Use raw pixels, without image features or reduction.",
    ),
    model_option(
        "--deskew/--no_deskew",
        default=None,
        help="Remove the slant of images.  [default: MNIST only]",
    ),
)

table_options = stack_decorators(
    data_option(
        "--target",
        metavar="COLUMN",
        help="The column to predict, by name or position.  [default: label, class, target or y]",
    ),
    data_option(
        "--drop", multiple=True, metavar="COLUMNS", help="Exclude these columns from the features."
    ),
    data_option(
        "--use", multiple=True, metavar="COLUMNS", help="Use exactly these columns as features."
    ),
    data_option(
        "--categorical", multiple=True, metavar="COLUMNS", help="Read these as categories."
    ),
    data_option(
        "--text", multiple=True, metavar="COLUMNS", help="Read these columns as free text."
    ),
    data_option(
        "--weight", metavar="COLUMN", help="The column of row weights, for training and for scores."
    ),
    data_option(
        "--missing",
        multiple=True,
        metavar="MARK",
        help="A missing-value marker; may be repeated.  [default: NA, ?, null, etc.]",
    ),
    data_option(
        "--date_order",
        type=make_option_type("date_order"),
        help="The order of day, month and year in dates such as 03/04/21.",
    ),
    data_option(
        "--header/--no_header",
        default=None,
        help="Whether the first row names the columns.  [default: inferred]",
    ),
    data_option(
        "--sep",
        metavar="CHAR|tab|space",
        help="The field separator character.  [default: inferred]",
    ),
    data_option("--decimal", metavar=".|,", help="The decimal mark.  [default: inferred]"),
    data_option(
        "--case",
        type=make_option_type("case"),
        help="Merge cells such as Red and red, or keep them distinct.  [default: merge words]",
    ),
    data_option("--encoding", metavar="NAME", help="The encoding of text files.  [default: UTF-8]"),
    data_option(
        "--sheet", metavar="NAME", help="The sheet of a workbook.  [default: the first visible]"
    ),
)

scoring_options = stack_decorators(
    scoring_option(
        "--test", type=INPUT_PATH, help="Score on this file.  [default: the data's test set]"
    ),
    scoring_option(
        "--cv",
        type=make_option_type("cv"),
        help="Score by N-fold cross-validation.",
    ),
    scoring_option(
        "--group",
        metavar="COLUMN|none",
        help="Keep the rows that share this column's value on one side of every split.  "
        "[default: an id that determines the target]",
    ),
    scoring_option(
        "--time",
        metavar="COLUMNS|none",
        help="Score only rows that are later than those trained on, by a column or by several, "
        "such as year,month.  [default: a date that orders the rows]",
    ),
    scoring_option(
        "--metric",
        type=make_option_type("metric"),
        metavar="NAME",
        help=f"The score to rank by: {', '.join(CLASSIFICATION_METRICS | REGRESSION_METRICS)}.  "
        "[default: r2, mase for series, or rmsle with --log_target; for classes, log_loss in "
        "compare.py, else accuracy unless a class is rare]",
    ),
    scoring_option(
        "--positive",
        metavar="LABEL",
        help="The positive class of a binary target.  [default: the rarer]",
    ),
    scoring_option(
        "--threshold",
        type=make_option_type("threshold"),
        help="The minimum probability that predicts the positive class; auto maximizes "
        "F1.  [default: 0.5]",
    ),
    scoring_option(
        "--costs",
        type=make_option_type("costs"),
        metavar="FP,FN",
        help="Use the threshold with the least expected cost, given the costs of a false "
        "positive and of a false negative.",
    ),
    scoring_option(
        "--explain",
        is_flag=True,
        help="Report permutation importances, and the partial dependence of the leading columns.",
    ),
)

prediction_options = stack_decorators(
    output_option(
        "--predict", type=INPUT_OR_STDIN, help="Predict each row or image in this file; - is stdin."
    ),
    output_option(
        "--output", type=OUTPUT_PATH, help="Write the predictions to this file.  [default: stdout]"
    ),
    output_option(
        "--keep", multiple=True, metavar="COLUMN", help="Copy this column to the predictions."
    ),
    output_option(
        "--output_columns",
        metavar="NAMES",
        help="Select, order and rename the columns of the predictions: Id,Label=prediction.",
    ),
    output_option(
        "--scored",
        type=OUTPUT_PATH,
        help="Write each scored row's target and held-out prediction to this file; - is stdout.",
    ),
    output_option(
        "--reasons",
        type=make_option_type("reasons"),
        help="Add the N columns with the largest effects on each row's prediction.",
    ),
)

data_options = stack_decorators(
    shared_options, feature_options, table_options, scoring_options, prediction_options
)

classifier_options = stack_decorators(
    data_options,
    scoring_option(
        "--test_size",
        type=make_option_type("test_size"),
        default=DEFAULT_TEST_SIZE,
        help="The fraction of rows to hold out and score, without --test or --cv.",
    ),
    scoring_option(
        "--search",
        multiple=True,
        metavar="NAME=A/B",
        help="Try these values of a Model option, and use the best; may be repeated.",
    ),
)
