"""Finds the particulars of one account or one run, which a procedure should take as parameters."""

from talaria.core.learning.scans.phrases import Phrase

_ID = (
    r"[ _-]?(?:id|number|no\.?)[\"'`*]{0,2}(?: is|:|=| =)? ?[\"'`#]?(?=[\w-]{0,40}\d{2})[\w-]{6,80}"
)

_DETAILS = {
    "an account id": Phrase(
        rf"(?<![a-z])(?:account|customer|tenant|subscription|billing){_ID}",
        r"\barn:aws[\w-]{0,12}:[\w-]{1,40}:[\w-]{0,20}:\d{12}|\b\d{12}\.dkr\.ecr\b",
        r"\baccount[ =#]{1,2}\d{6,20}|(?:/subscriptions/|--subscription[ =])[0-9a-f-]{36}",
        r"\b(?:acct|cus|org)[_-](?=[a-z]{0,24}\d)[a-z0-9]{12,40}\b",
    ),
    "a request id": Phrase(
        rf"(?<![a-z])(?:request|trace|correlation|session|transaction){_ID}",
        r"\b(?:req|chatcmpl)[_-](?=[a-z]{0,24}\d)[a-z0-9]{8,60}\b",
    ),
    "a private path": Phrase(
        r"(?:(?<![\w.])/(?:home|(?-i:Users))/|\b[a-z]:\\{1,2}Users\\{1,2})"
        r"(?!(?:user|username|you|me|name|runner|ubuntu|node|app|linuxbrew|shared"
        r"|public)\b)\w[\w.-]{0,40}"
    ),
}
_PLACEHOLDER = Phrase(r"123456789012|0{8}|x{4}|your|example")


def private_details(text: str) -> list[str]:
    """The kinds of detail that `text` holds, such as "an account id"."""
    return [
        kind
        for kind, detail in _DETAILS.items()
        if any(not _PLACEHOLDER.within(match[0]) for match in detail.pattern.finditer(text))
    ]
