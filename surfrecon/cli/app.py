"""The list of commands, and the one line that a failure becomes."""

from collections.abc import Sequence

import typer

from surfrecon.cli import align, field, ground, look, make, section, terrain
from surfrecon.cli.groups import GroupedCommand, flattened
from surfrecon.cli.terminal import plain_warnings, say
from surfrecon.errors import InputError

_HELP = """Turn scanned point clouds into meshes.

\b
Examples:
  surfrecon reconstruct scan.ply -o mesh.obj
  surfrecon info scan.laz
  surfrecon reconstruct --help
"""
_COMMANDS = (
    make.reconstruct,
    align.align,
    ground.ground,
    terrain.terrain,
    terrain.volume,
    section.section,
    make.mesh,
    field.field,
    make.normals,
    look.info,
    look.compare,
    look.view,
)


def run(arguments: Sequence[str] | None) -> int:
    """Run a command line, and return its exit status."""
    app = typer.Typer(
        help=_HELP,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(_without_command)
    for command in _COMMANDS:
        app.command(cls=GroupedCommand)(flattened(command))
    try:
        with plain_warnings():
            start = typer.main.get_command(app).main
            return start(arguments, prog_name="surfrecon", standalone_mode=False) or 0
    except typer.TyperException as error:
        message, status = error.format_message(), error.exit_code
    except InputError as error:
        message, status = str(error), 1
    except OSError as error:
        message, status = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    except MemoryError:
        message, status = "out of memory; try --memory, a larger --voxel-size, or --crop", 1
    say(f"error: {message}")
    return status


def _without_command(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(2)
