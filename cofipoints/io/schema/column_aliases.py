"""Standard column names by role, in descending priority."""

import re
from functools import lru_cache


def _join_words(prefixes: str, *suffixes: str) -> list[str]:
    return [prefix + suffix for prefix in prefixes.split() for suffix in suffixes]


_RATING_ALIASES = _join_words("rating ratings stars overall score bookrating weight", "")
_BOOLEAN_ALIASES = [
    *_join_words("label clicked click isclick isclicked liked like islike isliked", ""),
    *("purchased", "bought", "target"),
]
_TIME_SUFFIXES = "timestamp", "datetime", "time", "date", "ts"
COLUMN_ALIASES = {
    "user": [
        *_join_words("user customer visitor member client reviewer account person", "id", ""),
        *_join_words("buyer profile session", "id", ""),
        *("uid", "username"),
    ],
    "session": ["sessionid", "session", "usersession", "visitorid", "anonymousid", "cookieid"],
    "item": [
        *_join_words("item movie product article track song book business game anime", "id", ""),
        *_join_words("video recipe artist place venue content news film", "id", ""),
        *("iid", "sku", "asin", "isbn", "stockcode", "items", "itemids"),
    ],
    "rating": [*_RATING_ALIASES, *_BOOLEAN_ALIASES],
    "time": [
        *("timestamp", "time", "datetime", "date", "ts", "createdat", "unixreviewtime"),
        *_join_words("event invoice order purchase transaction review rating", *_TIME_SUFFIXES),
        *_join_words("ordered purchased rated viewed clicked occurred played", "at"),
    ],
    "sequence": _join_words("order basket visit", "number", "num", "no", "seq", "sequence"),
    "weight": ["quantity", "qty", "weight", "plays", "playcount", "count", "amount"],
    "event": [
        *_join_words("event action behavior behaviour interaction", "type", "", "name"),
        "type",
    ],
    "boolean": _BOOLEAN_ALIASES,
    "basket": [],
    "rank": ["rank", "position"],
    "score": ["score", "prediction"],
}
NON_ID_ALIASES = {*_RATING_ALIASES, *COLUMN_ALIASES["time"], *COLUMN_ALIASES["weight"], "rank"}


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Return a name in lower case, without punctuation or RecBole's type suffix."""
    return re.sub(r":(token|float)$|[\W_]", "", name.strip().lower())


def find_by_alias(role: str, names: list[str]) -> list[int]:
    """Return the indices of the names that are aliases of `role`, by descending priority."""
    aliases, keys = COLUMN_ALIASES[role], [normalize_name(name) for name in names]
    indices = [index for index, key in enumerate(keys) if key in aliases]
    return sorted(indices, key=lambda index: aliases.index(keys[index]))


def find_by_name(name: str, names: list[str]) -> list[int]:
    """Return the indices of the exact matches of `name`, or else of its normalized matches."""
    key = normalize_name(name)
    exact_matches = [index for index, other in enumerate(names) if name and other == name]
    return exact_matches or [i for i, n in enumerate(names) if key and normalize_name(n) == key]
