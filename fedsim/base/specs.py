"""JSON specs: a config's options as an object, some of them in sections."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from fedsim.base.errors import InputError, did_you_mean

MAX_CHARACTERS = 1 << 20
IGNORED = "stats"  # A key that may hold anything, and is not read.

Spec = str | Mapping[str, Any]
Keys = Mapping[str, Collection[str]]  # The options of each section. The top level is "".


def flatten(spec: Spec, keys: Keys) -> dict[str, Any]:
    """Returns the options that a spec gives. A null gives none."""
    found: dict[str, Any] = {}
    pending = [("", _parse(spec) if isinstance(spec, str) else spec)]
    for section, content in pending:
        if not isinstance(content, Mapping):
            raise InputError(f"{_title(section)} must be a JSON object, in braces.")
        for written, value in content.items():
            key = _checked_key(str(written), section, keys)
            if key == IGNORED or value is None:
                continue
            if key in keys[section]:
                _add(found, key, value)
            else:
                pending.append((key, value))
    return found


def _title(section: str) -> str:
    return f'The section "{section}"' if section else "The spec"


def _checked_key(written: str, section: str, keys: Keys) -> str:
    """Returns the key in its plain form, or refuses one that does not belong in this section."""
    key = written.strip().lower()
    valid = list(keys[section])
    if not section:
        valid += [name for name in keys if name]
    if key in valid or key == IGNORED:
        return key
    homes = [f'in "{name}"' if name else "on top" for name in keys if key in keys[name]]
    hint = f" It belongs {homes[0]}." if homes else did_you_mean(key, valid)
    raise InputError(
        f"{_title(section)} has no key {json.dumps(written[:60])}.{hint} "
        f"Its keys are: {', '.join(valid)}."
    )


def nest(options: Mapping[str, Any], keys: Keys) -> dict[str, Any]:
    """Returns the spec that gives these options."""
    spec: dict[str, Any] = {}
    for name, value in options.items():
        section = next(section for section in keys if name in keys[section])
        home = spec.setdefault(section, {}) if section else spec
        home[name] = list(value) if isinstance(value, tuple) else value
    return spec


def _parse(text: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise InputError("The spec is over 1 MiB. Is it the right file?")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except RecursionError:
        raise InputError("The spec is nested too deeply. It needs three levels at most.") from None
    except ValueError as error:
        raise InputError(
            f"The spec is not JSON: {error}. JSON has double quotes, no comments, and no comma "
            "after a last entry."
        ) from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        _add(found, key, value)
    return found


def _add(found: dict[str, Any], key: str, value: Any) -> None:
    if key in found and found[key] != value:
        raise InputError(f"The spec gives two values for {json.dumps(key[:60])}. Keep one.")
    found[key] = value
