"""The `fedsim` command line. Flags are read here and nowhere else.

Begin at `main.py`, which lists the commands. Each command is a module with a `main(arguments)`,
at the path that its name spells: `fedsim train` is `train.py`, and `fedsim corpus build` is
`corpus/build.py`. A command turns its flags into a config with `flags.py`, and calls the folder
that does the work. It imports that folder only after parsing, so that `--help` and the refusal of
a bad flag are quick.
"""
