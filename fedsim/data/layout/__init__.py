"""What the names of files and folders say about splits, shards and clients.

Begin with `placing`, which gives each file its split and its client. Before that, `shards` joins
the pieces of one file, and `partition_folders` reads key=value folders. `text_files` helps to
choose the reader for .txt files.
"""
