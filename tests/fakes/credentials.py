"""Credentials of the right shape that open nothing, made up at run time so that none is stored."""

import base64
import random
import re
import string

_ALPHABETS = {
    "any": string.ascii_letters + string.digits,
    "url": string.ascii_letters + string.digits + "-_",
    "hex": "0123456789abcdef",
    "upper": string.ascii_uppercase + "234567",
    "lower": string.ascii_lowercase,
    "digit": "123456789",
}


def filled(template, seed=0):
    """Replaces each `«any:36»` with that many random characters, and `«jwt»` with a token."""
    chance = random.Random(f"{seed}{template}")
    header = base64.urlsafe_b64encode(b'{"alg":"HS256"}').decode()
    return re.sub(
        r"«(\w+):(\d+)»",
        lambda slot: "".join(chance.choices(_ALPHABETS[slot[1]], k=int(slot[2]))),
        template.replace("«jwt»", f"{header}.eyJ«any:40».«url:43»"),
    )


def github_token(seed=0):
    return filled("ghp_«any:36»", seed)
