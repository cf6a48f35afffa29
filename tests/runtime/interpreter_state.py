"""Prints, as JSON, what one use of fedsim changes in this interpreter.

usage: python interpreter_state.py libraries|guest|owner DATA FOLDER

`libraries` only imports TensorFlow and TFF, which shows what they change themselves. `guest` calls
fedsim as a user's program does, and `owner` makes the same run as the command does.
"""

import gc
import json
import logging
import os
import random
import signal
import sys
import types
import warnings

import numpy as np


def snapshot():
    """Returns the interpreter's state as a set of lines."""
    facts = {
        "gc": (gc.isenabled(), gc.get_freeze_count() > 1000, gc.get_threshold()),
        "streams": (id(sys.stdout), id(sys.stderr), os.fstat(1).st_ino, os.fstat(2).st_ino),
        "hooks": (sys.excepthook, warnings.showwarning),
        "recursion limit": sys.getrecursionlimit(),
        "folder": os.getcwd(),  # noqa: PTH109
        "random": hash(random.getstate()),
        "numpy": (hash(np.random.get_state()[1].tobytes()), np.random.get_state()[2], np.geterr()),
        "logging disabled": logging.root.manager.disable,
    }
    lines = {f"{name}: {value}" for name, value in facts.items()}
    lines |= {f"environment: {name}={value}" for name, value in os.environ.items()}
    lines |= {f"path: {entry}" for entry in sys.path}
    lines |= {f"warnings: {entry}" for entry in warnings.filters}
    lines |= {f"signal: {number} {signal.getsignal(number)}" for number in signal.valid_signals()}
    lines |= {f"stand-in: {name}" for name in stand_ins()}
    for name, logger in {"root": logging.root, **logging.root.manager.loggerDict}.items():
        if isinstance(logger, logging.Logger):
            handlers = [type(handler).__name__ for handler in logger.handlers]
            state = (logger.level, handlers, len(logger.filters), logger.propagate, logger.disabled)
            if state != (logging.NOTSET, [], 0, True, False):
                lines.add(f"logger: {name} {state}")
    if jax := sys.modules.get("jax"):
        lines |= {f"jax: {name}={value}" for name, value in jax.config.values.items()}
    return lines


def stand_ins():
    """Returns the modules of a class of fedsim's that are, or are held by, an imported module."""
    modules = [module for module in sys.modules.values() if type(module) is types.ModuleType]
    held = [value for module in modules for value in vars(module).values()]
    return {
        value.__name__
        for value in [*sys.modules.values(), *held]
        if issubclass(type(value), types.ModuleType) and type(value).__module__.startswith("fedsim")
    }


def import_libraries(data, folder):
    import tensorflow  # noqa: F401
    import tensorflow_federated  # noqa: F401


def train(data, folder):
    import fedsim

    options = {"data": data, "model": "cnn", "total_rounds": 1, "clients_per_round": 3}
    fedsim.run(fedsim.RunConfig(experiment_name="e", root_output_dir=folder, **options), quiet=True)


def use_as_a_guest(data, folder):
    import fedsim

    train(data, folder)
    fedsim.load_results(folder)
    fedsim.use_runtime()
    fedsim.from_client_data(fedsim.to_client_data(data, num_clients=2))
    hook = fedsim.MetricsHook.build("own", folder, None, {}, lambda *_: {"loss": 1}, quiet=True)
    hook(None, {}, 1)


def use_as_the_owner(data, folder):
    from fedsim.base import interpreter

    interpreter.take_over()
    train(data, folder)


USES = {"libraries": import_libraries, "guest": use_as_a_guest, "owner": use_as_the_owner}


def main():
    use, data, folder = sys.argv[1:]
    before = snapshot()
    USES[use](data, folder)
    after = snapshot()
    print(json.dumps({"added": sorted(after - before), "removed": sorted(before - after)}))


if __name__ == "__main__":
    main()
