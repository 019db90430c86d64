"""Groups of options: a dataclass is one parameter of a command, and one section of its help."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

from typer.core import TyperCommand


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as typer must see it: each group's fields stand in for the group.

    In the help they come under the group's `title`. A lone option joins the group before it.
    """
    parameters, groups, title = [], {}, "Options"
    titles: dict[str, str] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        members = [parameter]
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[name], title = group, getattr(group, "title", title)
            members = list(inspect.signature(group).parameters.values())
        parameters += members
        titles |= {member.name: title for member in members}

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: group(**{field.name: values.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**values, **built)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    vars(run).update(__signature__=signature, titles=titles | {"help": title})
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


class GroupedCommand(TyperCommand):
    """A command made by `flattened`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # typer has no type for a list of tuples. Such an option is declared as a list,
        # and its metavar tells how many it takes each time.
        for parameter in self.params:
            if parameter.multiple and parameter.metavar:
                parameter.nargs = len(parameter.metavar.split())

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write one section for each group."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if (record := parameter.get_help_record(ctx)) is None:
                continue
            if parameter.param_type_name == "argument":
                title, record = "Arguments", (str(parameter.metavar), record[1])
            else:
                title = vars(self.callback)["titles"][parameter.name]
            sections.setdefault(title, []).append((record[0], record[1].removesuffix("  [x>=1]")))
        column = 24  # so that the sections line up
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(column), text) for name, text in records], column)
