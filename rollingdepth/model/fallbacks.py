"""What a model gives up when memory is short or half precision overflows."""

from __future__ import annotations

from dataclasses import dataclass, field

from .batching import Limits

TILES = "tiles"
NOTES = {
    network: f"The {network} overflowed in half precision, so its work was redone in fp32."
    for network in ("UNet", "VAE decoder", "VAE encoder")
} | {TILES: "Memory was short for frames of this size, so the VAE worked in tiles."}
"""What the user is told of each fallback that changes the result, by its name."""


@dataclass
class Fallbacks:
    """Those of one job so far, kept so that the model's next call does not fail again."""

    limits: dict[tuple[str, int], Limits] = field(default_factory=dict)
    """By network, and by pixels in one input."""
    overflowed: set[str] = field(default_factory=set)
    """The networks that now run in float32."""
    inherited: set[str] = field(default_factory=set)
    """Those behind work that an earlier run or another process did. They limit nothing here."""

    @property
    def taken(self) -> list[str]:
        """The names of all that have changed the result."""
        tiled = any(limits.tiles[0] for limits in self.limits.values())
        names = self.overflowed | self.inherited | ({TILES} if tiled else set())
        return [name for name in NOTES if name in names]
