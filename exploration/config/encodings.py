"""The encoding that a user names for text files."""

import io

from exploration.errors import UserError


def text_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise UserError(f"The encoding {name!r} is not known. Try utf-8, cp1252, utf-16 or gbk.") from None
    return "utf-8-sig" if name.lower() in ("utf-8", "utf8") else name
