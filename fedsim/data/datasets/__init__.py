"""Published data sets that `--data` takes by name, such as `--data=mnist`.

Begin with `catalog`, the table of names: a new data set is one entry there. `resolving` turns a
name into files and options for the readers, `downloading` gets the files into the cache and checks
them, and `heart_disease` prepares that one set as FLamby does.
"""
