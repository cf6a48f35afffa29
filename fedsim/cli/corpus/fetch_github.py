"""usage: fedsim corpus fetch-github --language=LANGUAGE --output=FOLDER

Downloads the source files of GitHub's most starred repositories in a language. Run it again to
resume, or to fetch what has changed. Set GITHUB_TOKEN for a higher rate limit.
"""

import dataclasses
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from fedsim.base.errors import InputError
from fedsim.base.options import option
from fedsim.cli import flags
from fedsim.data.source.config import LanguageConfig
from fedsim.data.source.languages import LANGUAGES

# A token must not cross a network in the clear.
_SAFE_URL = re.compile(r"(https://[\w.-]+|http://127\.0\.0\.1|http://localhost)(:\d{1,5})?(/\S*)?")


@dataclasses.dataclass(frozen=True, kw_only=True)
class FetchConfig(LanguageConfig):
    output: str = option(dataclasses.MISSING, "The folder that holds the repositories.")
    queries: tuple[str, ...] = option(
        (), "Repository searches in GitHub's syntax, in place of the language's own."
    )
    max_repositories: int = option(
        100, "How many to fetch. GitHub gives at most 1,000 for one query.", at_least=1
    )
    github_url: str = option("https://api.github.com", "The API's address, for GitHub Enterprise.")

    def check(self) -> None:
        super().check()
        if self.language is None:
            raise InputError(f"--language is required. Choose from: {', '.join(LANGUAGES)}.")
        if not _SAFE_URL.fullmatch(self.github_url):
            raise InputError("--github_url must be an https:// address, or one on this machine.")


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(FetchConfig, arguments, __doc__)
    from fedsim.data.source import fetching

    language = LANGUAGES[str(config.language)]
    counts = fetching.fetch(
        Path(config.output).expanduser(),
        language,
        config.queries or language.searches,
        config.max_repositories,
        config.github_url.rstrip("/"),
    )
    if not counts.total():
        raise InputError("GitHub found no repository. Widen --queries.")
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    print(f"Repositories: {outcomes}.")
    print(
        f"Next: fedsim corpus build --data={shlex.quote(config.output)} --language={language.name}"
    )
