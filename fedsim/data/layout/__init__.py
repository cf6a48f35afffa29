"""What the names of files and folders say about splits, shards and clients.

Begin with `placing`, which gives each file its split and its client.
"""
