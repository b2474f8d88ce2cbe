"""What one release changed from the last, in words and as a key that other workloads may share."""

import re
from typing import NamedTuple

from lowtide.types import Release, image_name
from lowtide.units import format_bytes

IMAGE, COMMAND, UNSET = "Image", "Command", "unset"
RESOURCES = ("Limit", "Request", "Workers")
_HASH = re.compile(r"(?<![0-9a-f])(?=\d*[a-f])[0-9a-f]{13,}")  # Digits alone are a date or a build.
_SHORT_HASH = 7  # As Git shows one.
_HEAP_SIZE = re.compile(r"GOMEMLIMIT|HardLimit|-Xm[xs]|[-_]size=|HeapSize=")


class Image(NamedTuple):
    folder: str  # The last one, such as istio. A mirror changes what comes before it.
    name: str
    tag: str
    digest: str

    @classmethod
    def parse(cls, text: str) -> "Image":
        path, _, digest = text.partition("@")
        if re.fullmatch(r"sha256:[0-9a-f]+", path):  # A kubelet may know no more of it.
            return cls("", "image", "", path.partition(":")[2])
        *folders, last = path.split("/")
        if folders and re.search(r"[.:]|^localhost$", folders[0]):
            del folders[0]
        folder = folders[-1] if folders and folders[-1] != "library" else ""
        return cls(folder, image_name(last), last.partition(":")[2], digest.rpartition(":")[2])

    @property
    def version(self) -> str:
        return shortened(self.tag) or self.short_digest or "latest"

    @property
    def short_digest(self) -> str:
        return self.digest and f"@{self.digest[:_SHORT_HASH]}"

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class ReleaseDifference(NamedTuple):
    subject: str
    old: str
    new: str

    def __str__(self) -> str:
        if self.subject == COMMAND:
            return "The command changed"
        return f"{self.subject}: {self.old} → {self.new}"

    @property
    def title(self) -> str:
        if self.subject != IMAGE:
            return str(self)
        old, new = Image.parse(self.old), Image.parse(self.new)
        if old.name != new.name:
            return f"{old} → {new}"
        if old.version != new.version:
            return f"{old} → {new.version}"
        if not self.is_real:
            return f"{new}, {'from another registry' if old == new else 'named another way'}"
        return f"{new} rebuilt: {old.short_digest} → {new.short_digest}"

    @property
    def is_real(self) -> bool:
        """False if the same image only comes from another registry, or is named another way."""
        if self.subject != IMAGE:
            return True
        old, new = Image.parse(self.old), Image.parse(self.new)
        is_rebuilt = bool(old.digest and new.digest) and old.digest != new.digest
        return is_rebuilt or (old.name, old.version) != (new.name, new.version)

    @property
    def is_size(self) -> bool:
        """Whether this changes a size. Teams pick the same round sizes independently."""
        return self.subject in RESOURCES or bool(_HEAP_SIZE.search(self.subject + self.new))

    @property
    def target(self) -> str:
        """A key that is equal for the same change to another workload.

        Sizes include the old value.
        """
        if self.subject != IMAGE:
            return f"{self.subject}={self.new}" + f" from {self.old}" * self.is_size
        old, new = Image.parse(self.old), Image.parse(self.new)
        return f"{new.name}:{new.tag if new.tag and new.tag != old.tag else new.digest}"


def setup_of(release: Release) -> dict[str, str]:
    """A release's known sizes, workers, command and image, by subject."""
    sizes = {"Limit": release.limit_bytes, "Request": release.request_bytes}
    known = {name: size_label(size) for name, size in sizes.items() if size is not None}
    rest = {"Workers": release.workers, COMMAND: release.command_digest, IMAGE: release.image}
    return known | {name: str(value) for name, value in rest.items() if value is not None}


def differences(old: Release, new: Release) -> list[ReleaseDifference]:
    """The differences, settings first. A value that either release lacks counts as unchanged."""
    before, after = setup_of(old), setup_of(new)
    subjects = [name for name in after if name in before]
    if old.settings is not None and new.settings is not None:
        subjects = [*sorted({*old.settings, *new.settings}), *subjects]
        before, after = before | dict(old.settings), after | dict(new.settings)
    pairs = (
        ReleaseDifference(name, before.get(name, UNSET), after.get(name, UNSET))
        for name in subjects
    )
    found = {one.subject: one for one in pairs if one.old != one.new}
    if "Workers" in found:  # They are often set in the command.
        found.pop(COMMAND, None)
    return list(found.values())


def shortened(text: str) -> str:
    return _HASH.sub(lambda match: match[0][:_SHORT_HASH], text)


def size_label(size: int | None) -> str:
    return format_bytes(size) if size else "none"
