"""The ways of predicting that are scored side by side: one setting, or the ablation's many."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from torch import Tensor

from ..core.clip import Clip
from ..core.runtime import Runtime
from ..model.networks import Model
from ..pipeline import run_stages
from ..settings import PRESETS, Settings
from ..stages.sample import outline_plan
from .memo import RememberingModel


def ablation(base: Settings) -> dict[str, Settings]:
    """Variants of `base` by name. The first adapts to the clip; the rest are as the paper runs."""
    auto = replace(
        base,
        dilations=PRESETS["fast"].dilations,
        auto_dilations=True,
        strides=(1,),
        merge="mean",
        solver="direct",
        decode="sketch" if base.decode == "sketch" else "exact",
        refine_steps=0,
    )
    fixed = replace(auto, auto_dilations=False, cuts=(), fit_shots=False)
    variants = {"auto, direct": auto, "per frame": replace(fixed, snippet_length=1, solver="none")}
    for dilations in ("1", "1,25", "1,10,25"):
        for solver in ("none", "adam", "direct"):
            variants[f"{{{dilations}}}, {solver}"] = fixed.override(
                dilations=dilations, solver=solver
            )
    variants["{1,25}, direct, least squares"] = replace(
        variants["{1,25}, direct"], merge="least_squares"
    )
    variants["{1,25}, direct, stride 2"] = replace(variants["{1,25}, direct"], strides=(2,))
    steps = base.refine_steps or PRESETS["paper"].refine_steps
    variants["{1,10,25}, direct, refined"] = replace(
        variants["{1,10,25}, direct"], refine_steps=steps
    )
    return variants


def predict(
    model: Model, clip: Clip, variants: Mapping[str, Settings], runtime: Runtime
) -> Iterator[tuple[str, Tensor]]:
    """Yield each variant's name and inverse depth, [N, H, W]."""
    if len(variants) > 1:
        model = RememberingModel.around(model)
    for name, settings in variants.items():
        yield name, run_stages(model, outline_plan(clip, settings), runtime).depth.maps[:]
