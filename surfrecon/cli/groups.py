"""From an annotated function to a command. A dataclass of options is one section of its help."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click


class Option:
    """What `Annotated` adds to a parameter's type. Without `flags`, its name is its flag.

    callback: checks a value that was given, or each of a list, and raises `click.BadParameter`.
    parser: turns a word into the value, in place of the type.
    """

    def __init__(
        self,
        *flags: str,
        help: str,
        metavar: str | None = None,
        callback: Callable[[Any], Any] | None = None,
        parser: Callable[[str], Any] | None = None,
    ) -> None:
        self.flags, self.help, self.metavar = flags, help, metavar
        self.callback, self.parser = callback, parser


class Argument(Option):
    """The same for a parameter that is told by its place."""


class Command(click.Command):
    """The command that calls `function`. Each group's fields stand in for the group.

    In the help they come under the group's `title`. A lone option joins the group before it.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function.__name__, help=inspect.getdoc(function))
        self._function, title = function, "Options"
        self._groups: dict[str, tuple[type, list[str]]] = {}
        self._entries: dict[str | None, tuple[str, str]] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            members = {name: parameter}
            if isinstance(group := parameter.annotation, type) and is_dataclass(group):
                members = dict(inspect.signature(group).parameters)
                self._groups[name], title = (group, list(members)), getattr(group, "title", title)
            for member in members.values():
                self.params.append(_for_click(member))
                self._entries[member.name] = title, member.annotation.__metadata__[0].help
        self._last_title = title

    def invoke(self, ctx: click.Context) -> None:
        values = dict(ctx.params)
        for name, (group, members) in self._groups.items():
            values[name] = group(**{member: values.pop(member) for member in members})
        try:
            self._function(**values)
        except KeyboardInterrupt:
            ctx.exit(130)

    def format_arguments(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """They are among the options."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write one section for each group."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            title, text = self._entries.get(parameter.name, (self._last_title, ""))
            if isinstance(parameter, click.Argument):
                title, record = "Arguments", (str(parameter.metavar).removesuffix("..."), text)
            else:
                record = parameter.get_help_record(ctx) or ("", "")
            sections.setdefault(title, []).append(record)
        column = 24  # so that the sections line up
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(column), text) for name, text in records], column)


def _for_click(parameter: inspect.Parameter) -> click.Parameter:
    """A type may be optional, and a list, of a path, a number, a tuple, a choice or a flag."""
    kind, option = get_args(parameter.annotation)
    if get_origin(kind) in (Union, UnionType):
        kind = get_args(kind)[0]
    if is_list := get_origin(kind) is list:
        (kind,) = get_args(kind)
    if get_origin(kind) is Literal:
        kind = click.Choice(get_args(kind))
    elif get_origin(kind) is tuple:
        kind = get_args(kind)

    def check(_: click.Context, __: click.Parameter, given: Any) -> Any:
        each = option.callback or (lambda value: value)
        return None if given in (None, ()) else list(map(each, given)) if is_list else each(given)

    settings = {"type": option.parser or kind, "callback": check, "metavar": option.metavar}
    if isinstance(option, Argument):
        settings |= {"nargs": -1, "metavar": f"{option.metavar}..."} if is_list else {}
        return click.Argument([parameter.name], required=True, **settings)
    flags = option.flags or [f"--{parameter.name.replace('_', '-')}"]
    if kind is bool:
        return click.Option([*flags, parameter.name], is_flag=True, help=option.help)
    required = parameter.default is parameter.empty
    settings |= {"required": True} if required else {"default": parameter.default}
    return click.Option([*flags, parameter.name], multiple=is_list, help=option.help, **settings)
