"""Fetch the paper's Credit table, once."""

from pathlib import Path

import pooch

from upstep.errors import DataError

CREDIT_SHA256 = "b8b6d8b81a0d122648279c663240e6180bbfc9f5b24ad4efcb8dbaa549efcc34"
CREDIT_URL = (
    "https://raw.githubusercontent.com/ustunb/actionable-recourse/"
    "9387e6c4022cc5abbef4a1c2ae150ed0e4da97c1/examples/paper/data/credit_processed.csv"
)


def fetch_credit(url: str = CREDIT_URL, sha256: str = CREDIT_SHA256, cache: Path | None = None) -> Path:
    """Return the cached table, downloading it first if it is absent or does not match the hash."""
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", "credit.csv", cache or pooch.os_cache("upstep")))
    except ValueError:
        raise DataError(f"the file at {url} does not have the expected hash, so it was not kept.") from None
    except OSError as error:
        raise DataError(
            f"cannot download {url} ({error}). Fetch it yourself and pass it with --data."
        ) from None
