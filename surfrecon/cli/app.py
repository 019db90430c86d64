"""The list of commands, and the one line that a failure becomes."""

from collections.abc import Sequence

import click

from surfrecon.cli import align, field, ground, look, make, section, terrain
from surfrecon.cli.groups import Command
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
    app = _App(
        commands=[Command(function) for function in _COMMANDS],
        help=_HELP,
        callback=_without_command,
        invoke_without_command=True,
        subcommand_metavar="COMMAND [ARGS]...",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    try:
        with plain_warnings():
            return app.main(arguments, prog_name="surfrecon", standalone_mode=False) or 0
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except InputError as error:
        message, status = str(error), 1
    except OSError as error:
        message, status = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    except MemoryError:
        message, status = "out of memory; try --memory, a larger --voxel-size, or --crop", 1
    say(f"error: {message}")
    return status


class _App(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In their own order, and not that of the alphabet."""
        return list(self.commands)


@click.pass_context
def _without_command(context: click.Context) -> None:
    if context.invoked_subcommand is None:
        click.echo(context.get_help(), err=True)
        context.exit(2)
