"""A typical small program. The warm parent runs it, to fill caches that each worker would otherwise fill."""

import typing


def evens(numbers: typing.Iterable[int], limit: typing.Optional[float] = None) -> list[str]:
    kept = []
    for index, number in enumerate(sorted(set(numbers))):
        if number % 2 == 0 and (limit is None or abs(number) < limit):
            kept.append(f"{index} {number}".strip())
    return [word.lower() for word in " ".join(kept).split()]


assert evens(range(4), 1.5) == ["0", "0"]
print(end="")
