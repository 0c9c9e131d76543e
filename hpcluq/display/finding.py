"""What a user must know before trusting a result."""

from dataclasses import dataclass

from hpcluq.store.group import Group

UNSOUND = "The result is not sound."


@dataclass(frozen=True)
class Finding:
    """A plain sentence, what to do about it, and whether the result can still be trusted."""

    sentence: str
    remedy: str = ""
    sound: bool = True

    def __str__(self) -> str:
        verdict = "" if self.sound else UNSOUND
        return " ".join(part for part in (verdict, self.sentence, self.remedy) if part)


def stored_findings(group: Group) -> list[Finding]:
    """Those in a group's attribute `findings`, which holds each as the text that the user sees."""
    return [
        Finding(text.removeprefix(UNSOUND).lstrip(), sound=not text.startswith(UNSOUND))
        for text in group.attributes.get("findings", [])
    ]
