"""A value in `[model]` that may differ from member to member."""

from collections.abc import Mapping
from typing import Any

from hpcluq.errors import InputError, suggest

Setting = float | str  # a number, or the name of a parameter or a constant
Values = Mapping[str, Any]  # all that a member's templates see


def value_of(setting: Setting, values: Values, where: str) -> float:
    if not isinstance(setting, str):
        return setting
    numeric = [name for name, value in values.items() if isinstance(value, int | float)]
    if setting not in numeric:
        raise InputError(
            f"{where} names '{setting}', which is not a parameter or a numeric constant. {suggest(setting, numeric)}"
        )
    return float(values[setting])
