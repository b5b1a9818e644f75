"""What `station` and `station-tools` share: lazy subcommands, logging, exit codes and one-line errors."""

import logging
import os
import pkgutil
import signal
import sqlite3
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from station.core.errors import InputError, InputErrorGroup
from station.core.progress import enable_progress
from station.core.text import make_printable

EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
EXTRAS_BY_MODULE = {
    **dict.fromkeys(
        ["amqtt", "dask", "distributed", "jinja2", "matplotlib", "numba", "pyarrow", "pyproj", "scipy"],
        "tools",
    ),
    **dict.fromkeys(["flask", "psutil", "segno", "waitress", "werkzeug"], "tools"),
    **dict.fromkeys(["keras", "tensorflow"], "train"),
}
OS_ERROR_REMEDIES = {
    FileNotFoundError: "check the path",
    NotADirectoryError: "check the path",
    IsADirectoryError: "name a file",
    FileExistsError: "name a directory",
    PermissionError: "check its permissions",
}


class Application(click.Group):
    """Imports a subcommand's module only when it is used. Those modules defer their own slow imports."""

    def __init__(self, name: str, description: str, command_paths: Mapping[str, str]) -> None:
        """`command_paths` gives each subcommand as "module:attribute"."""
        settings = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}
        super().__init__(name, help=description, no_args_is_help=False, context_settings=settings)
        click.version_option(package_name="chingolo", message="chingolo %(version)s")(self)
        self._command_paths = command_paths

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the subcommands in the order of their declaration."""
        return list(self._command_paths)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import a subcommand."""
        path = self._command_paths.get(cmd_name)
        return pkgutil.resolve_name(path) if path else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Suggest the nearest name for an unknown subcommand. click knows only the imported ones."""
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:
            raise click.NoSuchCommand(
                error.command_name, possibilities=self._command_paths, ctx=ctx
            ) from None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the program's options, of which --help and --version print."""
        with _exit_on_interruption(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        """Run a subcommand."""
        with _exit_on_interruption(ctx):
            super().invoke(ctx)
            print(end="", flush=True)  # at interpreter exit, a write error could not be handled

    def run(self, arguments: Sequence[str] | None = None) -> NoReturn:
        """Run the command line, and exit."""
        # The matrices are small, so more threads would only spin.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        _configure_logging()
        enable_progress()
        try:
            sys.exit(self.main(arguments, self.name, standalone_mode=False))
        except click.Abort as abort:
            if isinstance(abort.__cause__, EOFError):  # no command prompts, so this is not the user's Ctrl-D
                raise abort.__cause__ from None
            sys.exit(EXIT_INTERRUPTED)
        except click.UsageError as error:
            command_path = error.ctx.command_path if error.ctx else self._find_command_path(arguments)
            _exit_with_errors(command_path, [_format_usage_error(error, command_path)])
        except ModuleNotFoundError as error:
            extra = EXTRAS_BY_MODULE.get(str(error.name).partition(".")[0])
            if not extra:
                raise
            message = f"{error.name} is not installed; install Chingolo with its [{extra}] extra"
            _exit_with_errors(self.name, [message])
        except InputErrorGroup as group:
            _exit_with_errors(self.name, group.errors)
        except (InputError, sqlite3.DatabaseError) as error:
            _exit_with_errors(self.name, [error])
        except OSError as error:
            remedy = OS_ERROR_REMEDIES.get(type(error), "check the disk")
            _exit_with_errors(self.name, [f"{error.filename or 'output'}: {error.strerror}; {remedy}"])

    def _find_command_path(self, arguments: Sequence[str] | None) -> str:
        """Return the program's and subcommands' names, which click's parser omits from its errors."""
        context = click.Context(self, info_name=self.name)
        for name in sys.argv[1:] if arguments is None else arguments:
            group = context.command
            command = group.get_command(context, name) if isinstance(group, click.Group) else None
            if not command:
                break
            context = click.Context(command, parent=context, info_name=name)
        return context.command_path


def create_stop_event() -> threading.Event:
    """Return an event that SIGTERM and SIGINT set."""
    stop_event = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        # From a thread, since the handler may interrupt code that holds the event's lock.
        signal.signal(signal_number, lambda *_: threading.Thread(target=stop_event.set).start())
    return stop_event


class _StderrHandler(logging.StreamHandler[Any]):
    """Looks up `sys.stderr` for each record, because a progress bar replaces it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr
        super().emit(record)


@contextmanager
def _exit_on_interruption(context: click.Context) -> Iterator[None]:
    """Exit silently on SIGINT, and with success on a closed pipe (`| head`), where click exits with 1."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        context.exit(0)
    except KeyboardInterrupt:
        context.exit(EXIT_INTERRUPTED)


def _format_usage_error(error: click.UsageError, command_path: str) -> str:
    message = error.format_message().replace("\n\t", " ").rstrip(".")
    separator = " See" if message.endswith(("?", "?)")) else "; see"
    return f"{message}{separator} {command_path} --help"


def _configure_logging() -> None:
    logging.basicConfig(format="%(message)s", handlers=[_StderrHandler()])
    for package in ("station", "station_tools"):
        logging.getLogger(package).setLevel(logging.INFO)


def _exit_with_errors(command: str | None, errors: Sequence[object]) -> NoReturn:
    for error in errors:
        print(f"{command}: {make_printable(error)}", file=sys.stderr)
    sys.exit(EXIT_BAD_INPUT)
