"""Notices and progress bars, on stderr. Both are disabled unless a script enables them.

Notices and errors name a parameter in backticks, as `fit` takes it: `l2` or `group='none'`. The
command line renders these as options.
"""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TextIO


@dataclass
class NoticeCollector:
    render: Callable[[str], str] | None = None  # formats a message to print; None disables printing
    includes_routine: bool = True
    messages: list[str] = field(default_factory=list)


active_collector: ContextVar[NoticeCollector | None] = ContextVar("active_collector", default=None)


@contextmanager
def _activate_collector(collector: NoticeCollector) -> Iterator[list[str]]:
    """Send notices and warnings to `collector`, and yield its messages."""
    token = active_collector.set(collector)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: emit_notice(str(message))
            yield collector.messages
    finally:
        active_collector.reset(token)


def print_notices(render: Callable[[str], str] = str) -> AbstractContextManager[list[str]]:
    return _activate_collector(NoticeCollector(render))


def capture_notices() -> AbstractContextManager[list[str]]:
    return _activate_collector(NoticeCollector())


@contextmanager
def convert_notices_to_warnings() -> Iterator[None]:
    """Issue each notice that is not routine as a warning, for callers in Python."""
    with _activate_collector(NoticeCollector(includes_routine=False)) as messages:
        yield
    for message in messages:
        warnings.warn(message, stacklevel=5)


def emit_notice(message: str, is_routine: bool = False) -> None:
    """Emit `message` once, however many folds repeat it. A routine notice reports no problem."""
    collector = active_collector.get()
    if not collector or message in collector.messages:
        return
    if collector.includes_routine or not is_routine:
        collector.messages.append(message)
        if collector.render:
            print_text(f"note: {escape_controls(collector.render(message))}", sys.stderr)


def print_text(text: str, stream: TextIO) -> None:
    """Print `text`, escaping control characters and those that the stream cannot encode."""
    text, encoding = "\n".join(map(escape_controls, text.split("\n"))), stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def escape_controls(text: object) -> str:
    """Return `text` with its control characters escaped, so that a terminal does not interpret
    them."""
    controls = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], str(text))


@contextmanager
def show_progress(total: int | None, unit: str, name: str = "") -> Iterator[Callable[..., None]]:
    """Yield `advance(name, **metrics)`, which increments a progress bar and sets its labels."""
    if not ((collector := active_collector.get()) and collector.render and sys.stderr.isatty()):
        yield lambda *name, **metrics: None
        return
    from tqdm import tqdm

    with tqdm(desc=name, total=total, unit=unit, leave=False) as bar:

        def advance(name: str = "", **metrics: float) -> None:
            bar.set_description_str(name, refresh=name != bar.desc)
            bar.set_postfix(metrics, refresh=False)
            bar.update()

        yield advance
