"""Refuses work that cannot fit in memory, before the operating system does."""

from regretlab._util.errors import InputError
from regretlab._util.host import host_bytes as host_bytes
from regretlab._util.sizes import size_text

USABLE = 0.7  # the share of the host's memory that one job may take


def require(needed: float, what: str, remedy: str) -> None:
    """Raise an `InputError` that suggests `remedy`, if `what` needs too many bytes."""
    if needed > (usable := USABLE * host_bytes()):
        raise InputError(
            f"{what} needs {size_text(needed)} of memory, and this machine can spare "
            f"{size_text(usable)}: {remedy}"
        )
