"""The version of fedsim that is installed."""


def installed() -> str:
    """Returns the version, or says that this copy runs from a folder without being installed."""
    from importlib import metadata  # It is slow to import, and few commands need it.

    try:
        return metadata.version("fedsim-tff")
    except metadata.PackageNotFoundError:
        return "(not installed)"
