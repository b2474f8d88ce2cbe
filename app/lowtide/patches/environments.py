"""What the words in a name or a path say about an environment and a region."""

import re
from collections.abc import Iterable
from functools import lru_cache

# In order, since `preprod` holds `prod`.
_ENVIRONMENTS = {
    "staging": r".*staging.*|stage|stg|.*(pre|non)prod.*",
    "production": r".*prod(?!uc).*|production|prd|live",
    "development": r"dev|development|sandbox",
    "test": r"test|testing|qa|uat",
}
_REGIONS = {
    "us": r"usa?|(east|west|north|south|central)+us|us(east|west|central)",
    "eu": r"eu|.*europe|eu(west|north|south|central)|emea",
    "asia": r"ap|apac|.*asia",
}


def words(text: str) -> list[str]:
    """The text's words, with each environment and region under one spelling."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", text).lower()
    joined = re.sub(r"(?<![a-z])(pre|non)[-_](?=prod)", r"\1", parted)
    return list(map(_usual_spelling, re.findall(r"[a-z]+|\d+", joined)))


def environment_in(said: Iterable[str]) -> str | None:
    """The first environment that these words name."""
    return next((word for word in said if word in _ENVIRONMENTS), None)


def region_in(said: Iterable[str]) -> str | None:
    return next((word for word in said if word in _REGIONS), None)


@lru_cache(maxsize=10_000)
def _usual_spelling(word: str) -> str:
    named = (_ENVIRONMENTS | _REGIONS).items()
    return next((name for name, pattern in named if re.fullmatch(pattern, word)), word)
