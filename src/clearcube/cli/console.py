"""What long commands share: a progress bar, a table of facts and a clean stop."""

import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NoReturn

import click


@contextmanager
def progress_bar(name: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal's stderr, and the function that sets the share that is done."""
    from tqdm import tqdm

    shape = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
    with tqdm(
        total=1000,
        desc=printable(name),
        bar_format=shape,
        disable=None,
        leave=False,
        miniters=1,
        smoothing=0.1,
    ) as bar:
        yield lambda share: bar.update(max(int(1000 * share) - bar.n, 0))


def print_facts(facts: Mapping[str, str]) -> None:
    """Indented lines of names and values."""
    for name, fact in facts.items():
        click.echo(f"  {name + ':':<24} {printable(fact)}")


def printable(text: str) -> str:
    """`text` on one line, without the control characters that a file might send to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


@contextmanager
def clean_stop() -> Iterator[None]:
    """Ctrl-C, SIGTERM and SIGHUP unwind the work, so no partial output is left, and set the usual status."""
    signals = [signal.SIGINT, signal.SIGTERM]
    # Under nohup a hang-up is ignored, and must stay so.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)

    def stop(number: int, _: object) -> NoReturn:
        # A second signal would interrupt the removal of partial outputs.
        for other in signals:
            signal.signal(other, signal.SIG_IGN)
        raise KeyboardInterrupt(number)

    earlier = {number: signal.signal(number, stop) for number in signals}
    try:
        yield
    except KeyboardInterrupt as interrupt:
        with suppress(OSError):  # After a hang-up there is no terminal to tell.
            click.echo("Stopped. No unfinished output was kept.", err=True)
        raise SystemExit(128 + next(iter(interrupt.args), signal.SIGINT)) from None
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
