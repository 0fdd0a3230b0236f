"""Files on this host that only this user can read or write."""

import os
import tempfile
from pathlib import Path


def private_folder(name: str) -> Path:
    """A folder in the temporary one. Raises OSError if it cannot be made, or is open to others."""
    folder = Path(tempfile.gettempdir()) / f"watchbill-{name}-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private to this user")
    return folder


def replace_file(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        try:
            draft.write(content)
            draft.flush()
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
