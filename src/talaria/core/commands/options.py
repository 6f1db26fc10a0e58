"""Flags in a command's text, typed in chat or passed on by the command line."""

import re
import shlex
from collections.abc import Collection, Mapping

from talaria.core.classes import valueclass
from talaria.core.errors import Invalid

_PHONE_DASH = re.compile(r"(?<!\S)[—–](?=[a-z])")
_PHONE_QUOTES = str.maketrans("“”", '""')


@valueclass
class Options:
    words: list[str]
    flags: Mapping[str, str]  # by name, without the dashes; a switch has an empty value

    @classmethod
    def of(
        cls, text: str, switches: Collection[str] = (), valued: Collection[str] = ()
    ) -> "Options":
        try:
            rest = iter(shlex.split(_PHONE_DASH.sub("--", text).translate(_PHONE_QUOTES)))
        except ValueError:
            raise Invalid("A quotation mark is not closed.") from None
        words, flags = [], {}
        for word in rest:
            name, _, value = ("yes" if word == "-y" else word.removeprefix("--")).partition("=")
            if not word.startswith("-"):
                words.append(word)
            elif name in switches and not value:
                flags[name] = ""
            elif name in valued:
                flags[name] = value or next(rest, "")
                if not flags[name] or flags[name].startswith("--"):
                    raise Invalid(f"`--{name}` needs a value.")
            else:
                known = ", ".join(f"`--{each}`" for each in (*switches, *valued)) or "none"
                raise Invalid(f"There is no option {word[:40]} here; it takes {known}.")
        return cls(words, flags)

    def only_word(self) -> str:
        """The one word that is not a flag, or nothing."""
        if self.words[1:]:
            raise Invalid(
                f"{self.words[1][:40]} is one word too many; quote what has spaces in it."
            )
        return "".join(self.words)

    def check_no_words(self) -> None:
        if self.words:
            raise Invalid(f"{self.words[0][:40]} means nothing here; see `/help` for the forms.")
