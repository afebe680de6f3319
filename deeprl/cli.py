"""The `deeprl` command. Each subcommand imports what it needs, so that help and typos answer at once."""

import argparse
import io
import signal
import sys
from collections.abc import Sequence

from deeprl.errors import UserError


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not end a run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if arguments[:1] == ["train"]:  # its arguments are Hydra's
            from deeprl import train_command

            return train_command.main(arguments[1:])
        parsed = _parser().parse_args(arguments)
        parsed.run(parsed)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. What was saved before is whole.", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="deeprl", description="Deep reinforcement learning.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("train", help="train an agent: deeprl train algo=dqn env=Breakout")
    commands.add_parser("envs", help="list what env= takes").set_defaults(run=_list_envs)
    commands.add_parser("algos", help="list what algo= takes").set_defaults(run=_list_algos)
    return parser


def _list_envs(_: argparse.Namespace) -> None:
    import textwrap

    from deeprl.envs import names

    for title, listed in ("Atari", names.games()), ("Gymnasium", [spec.id for spec in names.registered()]):
        print(f"{title}:\n{textwrap.indent(textwrap.fill(' '.join(listed), 100, break_on_hyphens=False), '  ')}\n")
    print("Your own: env=module:Id-v0, where importing the module registers the id.")


def _list_algos(_: argparse.Namespace) -> None:
    from deeprl import config

    for name in config.options("algo"):
        lines = (config.CONF / "algo" / f"{name}.yaml").read_text(encoding="utf-8").splitlines()
        headline = next(line for line in lines if "@package" not in line)
        print(f"{name:<18} {headline.removeprefix('# ')}")
