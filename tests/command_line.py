"""The real command table, and lines parsed against it without being run."""

import shlex

import typer

from caia_cli.main import app

ROOT = typer.main.get_command(app)


def walk(command=ROOT, name=""):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from walk(inner, f"{name} {word}".strip())


EVERYTHING = dict(walk())
COMMANDS = [name for name, command in EVERYTHING.items() if not hasattr(command, "commands")]


def words_of(line):
    """What the program would get from a shell."""
    program, *words = shlex.split(line, comments=True)
    assert program.endswith("caia"), line
    return words[: words.index(">")] if ">" in words else words


def split_off_command(words):
    name = max((name for name in EVERYTHING if name.split() == words[: len(name.split())]), key=len)
    return name, words[len(name.split()) :]


def check_names(line):
    """For a mention, which may leave out values and arguments."""
    name, rest = split_off_command(words_of(line))
    options = {
        flag for parameter in EVERYTHING[name].params for flag in (*parameter.opts, *parameter.secondary_opts)
    } | {"--help"}
    assert name in COMMANDS or not rest or rest[0].isupper() or rest[0] in options, f"no such command: {line}"
    assert {word for word in rest if word.startswith("--")} <= options, f"no such option: {line}"
    return name, rest


def parse(line):
    """The command's name, if the line is complete and every choice in it exists."""
    name, rest = check_names(line)
    if name in COMMANDS and "--help" not in rest:
        context = EVERYTHING[name].make_context(name, rest)
        for parameter in context.command.params:
            value, offered = context.params[parameter.name], parameter.shell_complete(context, "")
            if offered and isinstance(value, str) and not value.isupper():
                assert value in [each.value for each in offered], f"no such {parameter.name}: {line}"
    return name


def next_command(stderr):
    last = stderr.splitlines()[-1]
    assert last.startswith("next: caia "), last
    assert parse(last.removeprefix("next: ")) in COMMANDS
    return last.removeprefix("next: caia ")
