"""What the pages that take an exported file share."""

import re
from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile

from django.core.files.uploadedfile import UploadedFile

from lowtide.sources.files.confined import Result, read_confined
from lowtide.sources.files.options import FileOptions

_TITLES = {
    "day-first or --month-first": FileOptions.model_fields["date_order"].title,
    **{name.replace("_", "-"): field.title for name, field in FileOptions.model_fields.items()},
    "scope": "Scope",
    "replace": "Replace",
}
_FLAG = re.compile(
    rf"(?<= )--({'|'.join(_TITLES)})\b( (?:[KMGT]iB|point|comma|minutes|\d+)\b| -(?=\.))?"
)


def read_upload(upload: UploadedFile, read: Callable[[Path], Result]) -> Result:
    with NamedTemporaryFile(buffering=0) as file:
        file.writelines(upload.chunks())
        return read_confined(read, Path(file.name))


def naming_fields(message: str) -> str:
    """Reword a file reader's error to name the form's fields instead of command-line flags."""
    return _FLAG.sub(
        lambda flag: f"“{_TITLES[flag[1]]}{f':{flag[2]}' if flag[2] else ''}”", message
    )
