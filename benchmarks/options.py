"""What the command line chose."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    shapes: list[str]
    sides: list[str]
    rounds: int = 3
    seconds: float = 1.0
    scale: float = 1.0

    def scaled(self, size: int) -> int:
        return max(2, round(size * self.scale))
