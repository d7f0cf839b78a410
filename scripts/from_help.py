"""Print the man page or a shell's completions, made from the program's own --help so that they cannot drift.

Usage: from_help.py man|bash|zsh|fish PROGRAM
"""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

MAN_TEMPLATE = Path(__file__).parent.parent / "packaging/sandlot.1.in"
OPTION_LINE = re.compile(r"  (?:-(\w),|   ) --([\w-]+) (\S*) *(\*?) +(.*)")


@dataclass(frozen=True)
class Option:
    letter: str
    name: str
    argument: str
    setting_mark: str
    help: str


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    paragraphs: list[str]  # the usage comes first
    options: list[Option]

    def verbs(self) -> list[str]:
        """As `create` in `sandlot key create`."""
        found = re.findall(rf"sandlot {self.name} ([a-z|]+)\b", self.paragraphs[0])
        return list(dict.fromkeys(verb for choice in found for verb in choice.split("|")))


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, encoding="utf-8").stdout


def read_commands(program: str) -> list[Command]:
    commands = []
    for name, summary in re.findall(r"^  (\w+) +(.*)", output_of(program, "--help"), re.MULTILINE):
        prose, _, listing = output_of(program, name, "--help").partition("\nOptions:\n")
        options = [Option(*fields) for fields in OPTION_LINE.findall(listing)]
        commands.append(Command(name, summary, prose.strip().split("\n\n"), options))
    return commands


def roff(text: str) -> str:
    escaped = text.translate({ord("\\"): r"\e", ord("-"): r"\-", ord("'"): r"\(aq", ord("~"): r"\(ti"})
    return re.sub(r"^\.", r"\\&.", re.sub(r"`([^`]*)`", r"\\fB\1\\fR", escaped), flags=re.MULTILINE)


def man_section(command: Command) -> list[str]:
    usage, *paragraphs = command.paragraphs
    forms = re.sub(r"^(Usage:)? +", "", usage, flags=re.MULTILINE)
    lines = [f".SS sandlot {command.name}", ".EX", roff(forms), ".EE"]
    for paragraph in paragraphs:
        lines += [".PP", ".EX", roff(paragraph), ".EE"] if paragraph[0] == " " else [".PP", roff(paragraph)]
    for option in command.options:
        short = f"-{option.letter}, " if option.letter else ""
        heading = (
            rf"\fB{roff(f'{short}--{option.name}')}\fR \fI{roff(option.argument)}\fR {option.setting_mark}"
        )
        lines += [".TP", heading.rstrip(), roff(option.help)]
    return lines


def man(commands: list[Command]) -> str:
    sections = "\n".join(line for command in commands for line in man_section(command))
    return MAN_TEMPLATE.read_text().replace("@COMMANDS@", sections)


def bash(commands: list[Command]) -> str:
    cases = "".join(
        f"\t{command.name}) verbs='{' '.join(command.verbs())}' "
        f"options='{' '.join('--' + option.name for option in command.options)}' ;;\n"
        for command in commands
    )
    return f"""_sandlot() {{
	local word=${{COMP_WORDS[COMP_CWORD]}} verbs='' options='' choices=''
	case ${{COMP_WORDS[1]}} in
{cases}	esac
	if ((COMP_CWORD == 1)); then
		choices='{" ".join(command.name for command in commands)} --help --version'
	elif [[ $word == -* ]]; then
		choices=$options
	elif ((COMP_CWORD == 2)); then
		choices=$verbs
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}}
complete -o default -F _sandlot sandlot"""


def zsh_arguments(command: Command) -> str:
    words = [f"1:action:({' '.join(command.verbs())})"] if command.verbs() else []
    for option in command.options:
        description = re.sub(r"([][\\])", r"\\\1", option.help)
        argument = f":{option.argument.replace(':', ' ')}:_files" if option.argument else ""
        words.append(f"*--{option.name}[{description}]{argument}")
    return shlex.join([*words, "*:file:_files"])


def zsh(commands: list[Command]) -> str:
    summaries = shlex.join(f"{command.name}:{command.summary}" for command in commands)
    cases = "".join(f"{command.name}) _arguments -S : {zsh_arguments(command)} ;;\n" for command in commands)
    return f"""#compdef sandlot
local -a summaries=({summaries})
if ((CURRENT == 2)); then
	_describe command summaries
	return
fi
shift words
((CURRENT--))
case $words[1] in
{cases}esac"""


def fish(commands: list[Command]) -> str:
    lines = []
    for command in commands:
        chosen = ["-n", f"test (commandline -opc)[2] = {command.name} 2>/dev/null"]
        lines.append(["-f", "-n", "__fish_use_subcommand", "-a", command.name, "-d", command.summary])
        if command.verbs():
            lines.append(["-f", *chosen, "-n", "__fish_is_nth_token 2", "-a", " ".join(command.verbs())])
        for option in command.options:
            lines.append(
                [*chosen, "-l", option.name, "-d", option.help, *(["-r"] if option.argument else [])]
            )
    return "\n".join(shlex.join(["complete", "-c", "sandlot", *line]) for line in lines)


if __name__ == "__main__":
    print({"man": man, "bash": bash, "zsh": zsh, "fish": fish}[sys.argv[1]](read_commands(sys.argv[2])))
