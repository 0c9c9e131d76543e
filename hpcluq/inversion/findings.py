"""What a user must know before trusting an estimate, whichever method made it."""

from collections.abc import Iterator
from typing import Any

from hpcluq.display.finding import Finding

FEW_EFFECTIVE = 30


def small_sample(size: float) -> Iterator[Finding]:
    if size < FEW_EFFECTIVE:
        sentence = f"The result rests on about {size:.0f} effective members."
        yield Finding(sentence, "Use more members, or a narrower initial range.")


def uninformed(names: list[str], parameters: list[dict[str, Any]]) -> Iterator[Finding]:
    for name, row in zip(names, parameters, strict=True):
        if not row["informed"]:
            yield Finding(f"The data do not inform {name}, so its updated density is little more than its initial one.")
        elif row["blind_probability"] > 0.05:
            yield Finding(
                f"The data can't tell {name} apart from about {row['blind_from']:.3g} to {row['blind_to']:.3g}. The "
                "probability of that stretch is informed, but not the density's shape within it."
            )
