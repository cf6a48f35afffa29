"""From files to a corpus of clients. Importing this folder never imports TensorFlow.

    files -> a reader -> the store -> clients and splits -> encoded examples (a `Corpus`)

Begin with `loading.load_corpus`, which does all of that. To add a format, read `reader_interface`.

These are the layers, from the top. A module imports only from the layers below its own.

    plot, tff_download                  The picture of a corpus; TFF's downloads.
    encoding                            New raw examples, made into a trained model's inputs.
    summary, client_data, tff_export    Facts about a corpus; exchange with TFF.
    loading                             From a config to a corpus.
    text, reconstruction                Encoding for two kinds of task.
    feature_shift                       Rotation and noise that differ by client.
    inspection, class_counts            Checks and counts of the examples.
    corpus                              `Corpus` and `Split`, which training uses.
    targets, classes                    Scaled targets; the names of classes.
    subwords, words                     Texts with labels, as a pretrained model's tokens or words.
    division, building                  Clients and splits; finding or building a stored corpus.
    config                              The options.
    side_tables                         Tables about clients, such as their devices' speeds.
    readers, partitions, atomizers      The parts that have a table of names, a file each.
    datasets, memory                    Published data sets by name; objects from Python.
    arrays, delimited                   What the readers of arrays, and of text tables, share.
    tables, layout                      What the readers of tables share; what file names say.
    reader_interface                    What a reader is given, and what it gives back.
    file_finder                         How a reader tells which files are its own.
    parse_config                        The options that readers use.
    source                              Preparing and fetching source code.
    tokens                              The tokens of many texts, which are stored once.
    store, files                        Stored corpora; folders, archives and compressed files.
    groups, limits, names, sample_weights, scaling, tff_datasets, tff_example
                                        Small modules that import nothing else from here.
"""
