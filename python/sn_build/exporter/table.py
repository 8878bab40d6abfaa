"""The table of translations. Each takes the draft, and then its op's own arguments."""

from collections.abc import Callable
from typing import Any, TypeVar

Translation = TypeVar("Translation", bound=Callable[..., Any])
TRANSLATIONS: dict[str, Callable[..., Any]] = {}


def translates(*ops: str) -> Callable[[Translation], Translation]:
    def enter(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(ops, translation))
        return translation

    return enter
