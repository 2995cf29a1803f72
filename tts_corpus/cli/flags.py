"""Flags made from the groups of options."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from typing import Annotated, Any, get_origin

import typer
from typer.core import TyperCommand

Command = Callable[..., None]

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Go on, although edited or foreign files would be replaced.")
]
CLIP_SOURCES = (
    "a transcript or its folder, a corpus.toml, Parquet, a saved Dataset, hf://datasets/org/name, Lhotse "
    "manifests or a built corpus"
)
Sources = Annotated[list[str], typer.Argument(help=f"One or more of: {CLIP_SOURCES}.")]


class ByTopic(TyperCommand):
    """A command whose help lists the common options first, and then the others under their topics."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Common options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                topic = getattr(parameter, "rich_help_panel", None) or "Common options"
                title = "Arguments" if parameter.param_type_name == "argument" else topic
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def with_options(*groups: type, parsed: bool = False) -> Callable[[Command], Command]:
    """Give a command a flag for each option. Those that the user gave arrive in its ``**options``.

    Values arrive as they were typed, to be checked with those of corpus.toml. A command that reads no such
    file can have them ``parsed`` as their fields' types, and then its switches have their fields' defaults.
    """
    flags = [
        _flag(field, _topic(field, group), parsed or "typed" in field.metadata)
        for group in groups
        for field in fields(group)
        if "help" in field.metadata
    ]
    names = {flag.name for flag in flags}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            command(
                **{
                    name: value
                    for name, value in given.items()
                    if name not in names or value not in (None, [])
                }
            )

        parameters = [*list(inspect.signature(command).parameters.values())[:-1], *flags]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _topic(field: Field[Any], group: type) -> str | None:
    """The description of the group that defines the option, unless it is a common one."""
    home = next(kind for kind in group.__mro__ if field.name in inspect.get_annotations(kind))
    return None if field.metadata.get("common") else str(home.__doc__).rstrip(".")


def _flag(field: Field[Any], topic: str | None, parsed: bool) -> inspect.Parameter:
    about = field.metadata
    single = about.get("flag_type", field.type) if parsed else str if about["metavar"] else bool
    kind = list[str] if get_origin(field.type) is tuple or about.get("repeatable") else single
    default = field.default if (parsed and kind is bool) or "typed" in about else None
    names = about.get("flags", ["--" + field.name.replace("_", "-")])
    option = typer.Option(
        *names,
        metavar=about["metavar"],
        help=about["help"],
        show_default="typed" in about,
        rich_help_panel=topic,
    )
    hint = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)
