"""What the commands share."""

import argparse
from pathlib import Path


class CommandError(Exception):
    """Ends the command with this message and the exit status 1."""


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", type=Path, default=Path("sqlweir.toml"), metavar="FILE", help="default: %(default)s"
    )


def add_action(
    actions: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, summary: str, example: str
) -> argparse.ArgumentParser:
    """The second word of a command such as `user add`."""
    description = f"{summary[0].upper()}{summary[1:]}.\n\nexample:\n  {example}"
    action = actions.add_parser(
        name, help=summary, description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_config_argument(action)
    return action


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
