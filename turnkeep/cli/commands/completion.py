"""`turnkeep completion`: the script that makes a shell complete commands and options."""

from argparse import ArgumentParser, Namespace

from argcomplete.shell_integration import shellcode

from turnkeep.cli.exits import Exit
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "shell", metavar="SHELL", choices=("bash", "zsh", "fish"), help="bash, zsh or fish"
    )
    parser.epilog = (
        'Put eval "$(turnkeep completion bash)" in ~/.bashrc, the same with zsh after compinit in '
        "~/.zshrc, or `turnkeep completion fish | source` in ~/.config/fish/config.fish."
    )


async def run(args: Namespace, terminal: Terminal) -> Exit:
    terminal.document(shellcode(["turnkeep"], shell=args.shell))
    return Exit.DONE
