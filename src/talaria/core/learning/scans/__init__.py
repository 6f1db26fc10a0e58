"""What a text shows by itself: secrets, planted orders, passing states and private details.

Each scan is a pure function that takes time in proportion to the text. `docs/review.md` gives
their measured error rates.
"""

from talaria.core.learning.scans.details import private_details
from talaria.core.learning.scans.injection import injection_signs
from talaria.core.learning.scans.lasting import seen_once, transient_signs
from talaria.core.learning.scans.secrets import Finding, find_secrets, mask_secrets, masked_start
from talaria.core.masking import MASK

__all__ = [
    "MASK",
    "Finding",
    "find_secrets",
    "injection_signs",
    "mask_secrets",
    "masked_start",
    "private_details",
    "seen_once",
    "transient_signs",
]
