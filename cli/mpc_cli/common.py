"""Flags that several commands share."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import click


class Command(click.Command):
    """click would keep the last of two values, and drop the first in silence."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, typed = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(typed).items():
            if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                raise click.UsageError(f"{option.opts[-1]} takes one value, and is given {times} times.", ctx)
        return super().parse_args(ctx, args)


class Group(click.Group):
    command_class = Command
    group_class = type


class _UserPath(click.Path):
    """A shell leaves the tilde in `--out=~/result` as it is."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)


SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
PATH = _UserPath(path_type=Path, readable=False)

home_flag = click.option(
    "--home",
    type=PATH,
    metavar="FOLDER",
    help="The node's home.  [default: $MPCNODE_HOME, then the platform's config folder]",
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_flag = click.option("--force", is_flag=True, help="Replace an earlier result.")
