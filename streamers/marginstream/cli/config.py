"""Sets the defaults of a command's options from ``--config`` and ``MARGINSTREAM_*`` variables.

An option's key is its long name in snake case: ``half_life`` for ``--half-life``.
"""

import argparse
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

VARIABLE_PREFIX = "MARGINSTREAM_"
_TRUE_WORDS = "1", "true", "yes", "on"
_FALSE_WORDS = "0", "false", "no", "off"

AddOptions = Callable[[str, argparse.ArgumentParser], None]
"""Adds the options of the named command to a parser."""


def iter_leaf_parsers(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """Yield the parsers of the innermost sub-commands, or `parser` itself if it has none."""
    subparser_actions = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    if not subparser_actions:
        yield parser
    for action in subparser_actions:
        for subparser in action.choices.values():
            yield from iter_leaf_parsers(subparser)


def apply_defaults(
    parser: argparse.ArgumentParser,
    command: str,
    argv: list[str],
    commands: Collection[str],
    add_options: AddOptions,
) -> None:
    """Set the defaults of `parser`, so that `argv` overrides a variable, which overrides the config file.

    `commands` and `add_options` are needed to validate the keys that the file gives to all commands.
    """
    path = _find_config_path(parser, argv)
    shared_values, command_values = _split_document(
        _read_toml(parser, path) if path else {}, command, commands
    )

    options = list(_iter_options(parser))
    known_keys = {key for key, _ in options}
    unknown_keys = command_values.keys() - known_keys
    if not unknown_keys:
        unknown_keys = _find_unknown_keys(shared_values.keys() - known_keys, commands, add_options)
    if unknown_keys:
        parser.error(f"{path}: there is no option {min(unknown_keys).replace('_', '-')!r}")

    file_values = shared_values | command_values
    for key, action in options:
        variable = VARIABLE_PREFIX + key.upper()
        if os.environ.get(variable):
            _set_default(parser, action, os.environ[variable], variable)
        elif key in file_values:
            _set_default(parser, action, file_values[key], f"{path}: {key.replace('_', '-')}")


def _find_config_path(parser: argparse.ArgumentParser, argv: list[str]) -> str | None:
    """Parse only ``--config``, with a parser that reports errors as `parser` does."""
    config_parser = type(parser)(prog=parser.prog, add_help=False)
    config_parser.add_argument("--config", default=os.environ.get(f"{VARIABLE_PREFIX}CONFIG"))
    args, _ = config_parser.parse_known_args(argv)
    return args.config


def _read_toml(parser: argparse.ArgumentParser, path: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        parser.error(f"{path} is not valid TOML: {error}")


def _split_document(
    document: dict[str, Any], command: str, commands: Collection[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the values for all commands, and those in the table of `command`, both by key."""
    tables = {name: value for name, value in document.items() if name in commands and isinstance(value, dict)}
    shared_values = {_normalize_key(name): value for name, value in document.items() if name not in tables}
    command_values = {_normalize_key(name): value for name, value in tables.get(command, {}).items()}
    return shared_values, command_values


def _normalize_key(name: str) -> str:
    return name.lstrip("-").replace("-", "_")


def _iter_options(parser: argparse.ArgumentParser) -> Iterator[tuple[str, argparse.Action]]:
    """Yield the key and the action of each option, except ``--help``."""
    for leaf_parser in iter_leaf_parsers(parser):
        for action in leaf_parser._actions:
            if action.option_strings and action.dest != "help":
                long_names = [name for name in action.option_strings if name.startswith("--")]
                yield _normalize_key((long_names or action.option_strings)[0]), action


def _find_unknown_keys(keys: set[str], commands: Collection[str], add_options: AddOptions) -> set[str]:
    """Return the `keys` that no command has. One config file may serve several commands."""
    for command in commands:
        if not keys:
            break  # Avoids importing the other commands.
        parser = argparse.ArgumentParser()
        add_options(command, parser)
        keys = keys - {key for key, _ in _iter_options(parser)}
    return keys


def _set_default(parser: argparse.ArgumentParser, action: argparse.Action, value: Any, origin: str) -> None:
    """Make `value` the default of `action`. `origin` names the variable or the key in an error."""
    try:
        action.default = _parse_flag(action, value) if action.nargs == 0 else _parse_arguments(action, value)
    except (ValueError, argparse.ArgumentTypeError) as error:
        parser.error(f"{origin}: {error}")
    action.required = False


def _parse_flag(action: argparse.Action, value: Any) -> Any:
    word = str(value).lower()
    if word not in _TRUE_WORDS + _FALSE_WORDS:
        raise ValueError(f"expected true or false, got {value!r}")
    is_set = word in _TRUE_WORDS
    if isinstance(action, argparse.BooleanOptionalAction):
        return is_set
    return action.const if is_set else action.default


def _parse_arguments(action: argparse.Action, value: Any) -> Any:
    """Convert a scalar, a list or a table. A table stands for an option that is repeated with KEY=VALUE."""
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    texts = [str(item) for item in (value if isinstance(value, list) else [value])]
    if isinstance(action, argparse._AppendAction) or action.nargs in ("+", "*"):
        return [_parse_argument(action, text) for text in texts]
    return _parse_argument(action, ",".join(texts))


def _parse_argument(action: argparse.Action, text: str) -> Any:
    if action.choices is not None and text not in map(str, action.choices):
        raise ValueError(f"expected one of {', '.join(map(str, action.choices))}, got {text!r}")
    try:
        return action.type(text) if callable(action.type) else text
    except ValueError:
        expected = "an integer" if action.type is int else "a number"
        raise ValueError(f"expected {expected}, got {text!r}") from None
