"""The click command class that every script uses, and helpers that declare options."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import partial, reduce
from operator import or_
from pathlib import Path
from textwrap import shorten
from types import NoneType
from typing import Any, NoReturn, cast, get_args, get_origin

import click

from common import console
from common.config import OPTION_HINTS, READ_HINTS, RECIPE_HINTS
from common.errors import InputError
from common.models.params import (
    get_annotations,
    get_choices,
    get_union_members,
    parse_value,
)
from common.parallel.threads import limit_blas_threads

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class OutputPath(click.Path):
    """Keeps ./- distinct from -, which means stdout. pathlib normalizes both to the same path."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        path = Path(os.fsdecode(super().convert(value, param, ctx)))
        return path.absolute() if str(path) == "-" and value != "-" else path


INPUT_PATH = click.Path(exists=True, path_type=Path)
INPUT_OR_STDIN = click.Path(exists=True, allow_dash=True, path_type=Path)
OUTPUT_PATH = OutputPath(dir_okay=False, allow_dash=True)


SECTIONS = ("Model", "Data", "Scoring", "Output", "Options")
COMMON_OPTIONS = {"data", "target", "regression", "test", "cv", "predict", "output", "plot", "save"}
COMMON_OPTIONS |= {"load", "pixels", "models", "samples", "classes", "horizon"}
SHORT_HELP_WIDTH = 80


class SectionOption(click.Option):
    """An option that --help lists under a section."""

    def __init__(
        self, *args: Any, section: str, is_model_option: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.section = section
        self.is_common = is_model_option or self.name in COMMON_OPTIONS  # listed by -h


def make_option_decorator(title: str) -> Callable[..., Decorator]:
    """Return a `click.option` whose options --help lists under the section `title`."""
    return partial(click.option, cls=SectionOption, section=title)


def get_section(parameter: click.Parameter) -> str:
    return parameter.section if isinstance(parameter, SectionOption) else "Options"


def format_examples(*commands: str) -> str:
    """Return the epilog of --help, which lists the example `commands`."""
    return "\b\nExamples:\n" + "\n".join(f"  python {command}" for command in commands)


class Command(click.Command):
    """A command that accepts hyphens for underscores, and reports an InputError as one line with
    exit status 2."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.context_settings.update(
            token_normalize_func=lambda token: token.replace("-", "_"),
            show_default=True,
            max_content_width=100,
        )
        self.params.append(
            click.Option(
                ["-h"],
                is_flag=True,
                is_eager=True,
                expose_value=False,
                callback=self._print_short_help,
                help="Show the model's options and the most common others, and exit.",
            )
        )

    def _print_short_help(self, ctx: click.Context, _: click.Parameter, is_given: bool) -> None:
        """Print one line for each common option: its name and the first clause of its help."""
        if not is_given:
            return
        options = [
            param for param in self.params if isinstance(param, SectionOption) and param.is_common
        ]
        if not options:
            click.echo(ctx.get_help())
            ctx.exit()
        options.sort(key=lambda option: SECTIONS.index(option.section))
        name_width = max(len(option.opts[0]) for option in options) + 2
        click.echo(ctx.get_usage())
        for option in options:
            clause = re.split(r"[.;](?: |$)", option.help or "")[0]
            text = shorten(clause, SHORT_HELP_WIDTH - name_width - 2, placeholder="...")
            click.echo(f"  {option.opts[0]:{name_width}}{text}")
        click.echo("--help lists every option, with its values and its default.")
        ctx.exit()

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title in SECTIONS:
            section_params = [
                param for param in self.get_params(ctx) if get_section(param) == title
            ]
            if records := [
                record for param in section_params if (record := param.get_help_record(ctx))
            ]:
                with formatter.section(title):
                    formatter.write_dl(records)

    def render_options(self, message: str) -> str:
        """Render the parameters in `message`, such as `group='none'`, as options."""
        names = {parameter.name for parameter in self.params}

        def format_option(match: re.Match[str]) -> str:
            name, value = match[1], match[2]
            if name not in names:
                return match[0]
            if value in (None, "True", "False"):
                return f"--no_{name}" if value == "False" else f"--{name}"
            return f"--{name} " + re.sub(r"^'([\w.,]+)'$", r"\1", value)

        return re.sub(r"`(\w+)(?:=([^`]+))?`", format_option, message)

    def invoke(self, ctx: click.Context) -> None:
        with console.print_notices(self.render_options), limit_blas_threads():
            super().invoke(ctx)
        sys.stdout.flush()  # inside invoke, so that click exits silently on a broken pipe

    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        # On Windows, click would expand a value such as --missing * to the names of files.
        kwargs |= {"standalone_mode": False, "windows_expand_args": False}
        try:
            sys.exit(super().main(*args, **kwargs))
        except click.Abort:
            sys.exit(130)
        except click.ClickException as error:
            message = error.format_message()
        except MemoryError:
            message = "out of memory: use fewer rows (--limit) or a smaller model"
        except (InputError, OSError) as error:
            message = str(error)
        console.print_text(
            "error: " + self.render_options(" ".join(message.splitlines())), sys.stderr
        )
        try:
            sys.stdout.flush()
        except OSError:  # stdout is on a full disk: keep Python from flushing it again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2)


class AnnotatedType(click.ParamType):
    """An option type that parses and validates a value by an annotation from models/params.py."""

    name = "value"

    def __init__(self, hint: Any) -> None:
        self.hint = hint

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        try:
            return parse_value(self.hint, value) if isinstance(value, str) else value
        except InputError as error:
            self.fail(str(error), param, ctx)

    def get_metavar(self, param: Any, ctx: Any) -> str:
        metavars: list[str] = []
        for hint in get_union_members(self.hint):
            if get_choices(hint):
                metavars += get_choices(hint)
            elif get_origin(hint) is tuple:
                metavars.append("N,N")
            elif get_origin(hint):
                metavars.append("N" if get_args(hint)[0] is int else "X")
        return "|".join(metavars)


def make_option_type(name: str) -> AnnotatedType:
    """Return the option type for the RunConfig keyword `name`, without its None for "not given"."""
    hint = (OPTION_HINTS | READ_HINTS | RECIPE_HINTS)[name]
    return AnnotatedType(
        reduce(or_, [member for member in get_union_members(hint) if member is not NoneType])
    )


def stack_decorators(*decorators: Decorator) -> Decorator:
    def apply_decorators(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def model_options(model_class: type, **help_texts: str) -> Decorator:
    """Declare an option for each parameter in `help_texts`, with its type and default taken from
    `model_class`."""

    def make_option(name: str, text: str) -> Decorator:
        hint, default = get_annotations(model_class)[name], getattr(model_class, name)
        if hint is bool:
            return model_option(
                f"--{name}", name, is_flag=True, default=default, help=text, is_model_option=True
            )
        if isinstance(default, tuple):
            default = ",".join(map(str, default))
        option_default = default if "[default: " not in text else None
        return model_option(
            f"--{name}",
            name,
            type=AnnotatedType(hint),
            default=option_default,
            help=text,
            is_model_option=True,
        )

    return stack_decorators(*(make_option(name, text) for name, text in help_texts.items()))


def render_options(message: str) -> str:
    """Render the parameters in `message` as the options of the running command."""
    return cast(Command, click.get_current_context().command).render_options(message)


def get_explicit_options(names: Iterable[str]) -> list[str]:
    """Return those of `names` that were given on the command line."""
    get_source = click.get_current_context().get_parameter_source
    return [name for name in names if get_source(name) is click.core.ParameterSource.COMMANDLINE]


def reject_options(names: Iterable[str], reason: str) -> None:
    """Raise InputError if any of `names` was given: no option is silently ignored."""
    if explicit_names := get_explicit_options(names):
        raise InputError(f"--{explicit_names[0]} {reason}")


model_option, data_option, scoring_option, output_option = map(make_option_decorator, SECTIONS[:4])

shared_options = stack_decorators(
    data_option(
        "--data", type=INPUT_PATH, help="The file or directory to train on.  [default: MNIST]"
    ),
    data_option(
        "--limit",
        type=make_option_type("limit"),
        help="Train on N of the rows, with classes in proportion.",
    ),
    data_option("--load", type=INPUT_PATH, help="Use this saved model instead of training."),
    model_option(
        "--seed",
        type=make_option_type("seed"),
        default=0,
        help="The seed of every random number generator.",
    ),
    output_option("--json", is_flag=True, help="Print the report as one JSON object."),
    output_option("--plot", type=OUTPUT_PATH, help="Draw diagnostic plots to this image file."),
    output_option("--save", type=OUTPUT_PATH, help="Write the trained model to this file."),
)
