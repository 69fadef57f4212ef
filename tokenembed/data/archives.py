"""The files inside zip and tar archives, in sorted order, as in a folder."""

import contextlib
import functools
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from tokenembed.data.sources import is_hidden
from tokenembed.data.tally import Tally
from tokenembed.errors import InputError, TokenembedError
from tokenembed.files import COMPRESSED_SUFFIXES, content_suffix, decompressed, open_bytes

_TAR_SUFFIXES = (".tar", ".tgz", ".tbz2", ".txz")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError, ValueError)

Opener = Callable[[], contextlib.AbstractContextManager[IO[bytes]]]


def is_archive(name: str) -> bool:
    return content_suffix(name) in (".zip", *_TAR_SUFFIXES)


def open_members(path: str, tally: Tally) -> Iterator[tuple[str, Opener]]:
    """Each visible file's name, and a function that opens it."""
    is_zip = content_suffix(path) == ".zip"

    @contextlib.contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except TokenembedError:
            raise
        except _DAMAGE as error:
            reason = str(error).splitlines()[0] if str(error) else type(error).__name__
            raise InputError(
                f"{path}: cannot {'unzip' if is_zip else 'unpack'} it ({reason}). "
                "Fetch it again, or unpack it."
            ) from None

    @contextlib.contextmanager
    def opened(name: str, open_member: Opener) -> Iterator[IO[bytes]]:
        with explained(), open_member() as stream:
            if name.lower().endswith(COMPRESSED_SUFFIXES):
                with decompressed(stream, name) as inner:
                    yield inner
            else:
                yield stream

    with explained(), (_zip_members if is_zip else _tar_members)(path) as members:
        for member in sorted(members):
            name = f"{path}/{member}"
            if is_hidden(member):
                tally.skip(name, "hidden")
            elif (open_member := members[member]) is None:
                tally.skip(name, "unreadable")
            else:
                yield name, functools.partial(opened, name, open_member)


@contextlib.contextmanager
def _zip_members(path: str) -> Iterator[dict[str, Opener | None]]:
    with zipfile.ZipFile(path) as archive:
        names = (name for name in archive.namelist() if not name.endswith("/"))
        yield {name: functools.partial(archive.open, name) for name in names}


@contextlib.contextmanager
def _tar_members(path: str) -> Iterator[dict[str, Opener | None]]:
    with contextlib.ExitStack() as stack:
        if path.lower().endswith(".tar"):
            plain: IO[bytes] = stack.enter_context(open(path, "rb"))
        else:  # Each step back in a compressed stream would start it again.
            plain = stack.enter_context(tempfile.TemporaryFile())
            with open_bytes(path) as compressed:
                shutil.copyfileobj(compressed, plain)
            plain.seek(0)
        archive = stack.enter_context(tarfile.open(fileobj=plain))
        yield {
            member.name.removeprefix("./"): functools.partial(archive.extractfile, member)  # type: ignore[misc]
            if member.isfile() or member.islnk()
            else None
            for member in archive.getmembers()
            if not member.isdir()
        }
