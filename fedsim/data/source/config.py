"""The options that say how source files become training text."""

import dataclasses

from fedsim.base.errors import InputError
from fedsim.base.options import Config, option, when_given
from fedsim.data.source import languages

_WITH_LANGUAGE = when_given("language")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LanguageConfig(Config):
    """The option that building a corpus of code shares with fetching its repositories."""

    language: str | None = option(
        None,
        "The programming language of the source files (sol is solidity). A repository is a client.",
        choices=tuple(languages.LANGUAGES),
    )

    def __post_init__(self) -> None:
        if isinstance(self.language, str):
            object.__setattr__(self, "language", languages.canonical(self.language))
        super().__post_init__()


@dataclasses.dataclass(frozen=True, kw_only=True)
class SourceConfig(LanguageConfig):
    """The options that choose the steps of `preparing`."""

    preprocess: bool = option(True, "Strip comments and normalise the layout.", only=_WITH_LANGUAGE)
    rename_identifiers: bool = option(
        False,
        "Rename the functions that a file declares to A, B, ... and its variables to a, b, ...",
        only=_WITH_LANGUAGE,
    )
    check_source: bool = option(
        False, "Keep only the files that the language's checker accepts.", only=_WITH_LANGUAGE
    )
    encoding: str = option(
        "default",
        "What an example is: a file, or a kernel headed by a comment of its static features.",
        choices=("default", "static_features"),
        only=_WITH_LANGUAGE,
    )

    def check(self) -> None:
        super().check()
        if self.encoding == "static_features" and self.language != "opencl":
            raise InputError("--encoding=static_features needs --language=opencl: it cuts kernels.")
