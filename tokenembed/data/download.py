"""Public corpora that `--corpus` knows by name."""

from pathlib import Path
from typing import NamedTuple

from tokenembed.errors import InputError, import_extra


class Download(NamedTuple):
    url: str
    sha256: str


NAMED_CORPORA = {
    "text8": Download(
        "https://mattmahoney.net/dc/text8.zip",
        "a6640522afe85d1963ad56c05b0ede0a0c000dddc9671758a6cc09b7a38e5232",
    )
}


def download(name: str) -> Path:
    """The checked copy in the user's cache folder, fetched the first time."""
    pooch = import_extra("pooch", "download")
    url, sha256 = NAMED_CORPORA[name]
    try:
        cache = pooch.os_cache("tokenembed")
        return Path(pooch.retrieve(url, sha256, url.rsplit("/")[-1], cache, progressbar=True))
    except (OSError, ValueError) as error:
        reason = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise InputError(
            f"{name}: could not download {url} ({reason}). Try again, or pass a copy as --corpus."
        ) from error
