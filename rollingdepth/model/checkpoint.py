"""A checkpoint: a diffusers folder in the published layout, read without any pickle.

A folder may leave out `vae/` and name a hub repository instead, as `"_vae"` in `model_index.json`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..core.fingerprint import fingerprint
from ..core.runtime import Runtime
from ..errors import UserError
from .attention import PictureAttention, join_frames, use_contiguous_tokens
from .digests import cache_folder, remembered_fingerprint
from .hub import download, missing_files
from .libraries import check_model_libraries

if TYPE_CHECKING:
    from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel

PUBLISHED = "prs-eth/rollingdepth-v1-0"
DEMO = "demo"
DEMO_FOLDER = Path(__file__).parents[1] / "demo_model"
INDEX = "model_index.json"

WEIGHT_STEMS = {
    "text_encoder": "model",
    "vae": "diffusion_pytorch_model",
    "unet": "diffusion_pytorch_model",
}
SMALL_FILES = (
    "scheduler/scheduler_config.json",
    "tokenizer/vocab.json",
    "tokenizer/merges.txt",
    "tokenizer/tokenizer_config.json",
    "tokenizer/special_tokens_map.json",
)
_OLD_ATTENTION_NAMES = {"query": "to_q", "key": "to_k", "value": "to_v", "proj_attn": "to_out.0"}


@dataclass(frozen=True)
class Checkpoint:
    """A complete checkpoint on disk."""

    folder: Path
    vae_folder: Path
    half: bool = False
    """Whether to read the half-size weights of a network that has both sizes."""

    @cached_property
    def fingerprint(self) -> str:
        """Equal fingerprints mean equal contents of the files that are read."""
        weights = [self.weights(part) for part in WEIGHT_STEMS]
        configs = [path.with_name("config.json") for path in weights]
        small = [self.folder / name for name in SMALL_FILES]
        return fingerprint(*map(remembered_fingerprint, [*weights, *configs, *small]))

    def weights(self, part: str) -> Path:
        """Return the file to read for `unet`, `vae` or `text_encoder`."""
        folder = self.vae_folder if part == "vae" else self.folder / part
        half, full = (folder / name for name in _weight_names(WEIGHT_STEMS[part], half=True))
        return half if half.is_file() and (self.half or not full.is_file()) else full

    def reads_half(self, part: str) -> bool:
        return ".fp16" in self.weights(part).suffixes

    def load_unet(self, dtype: torch.dtype = torch.float32) -> UNet2DConditionModel:
        from diffusers import UNet2DConditionModel

        unet = _load_network(UNet2DConditionModel, self.weights("unet"), dtype)
        if (unet.config.in_channels, unet.config.out_channels) != (8, 4):
            raise UserError(
                f"{self.folder} is not a depth model (its UNet takes {unet.config.in_channels} "
                f"channels, not 8): choose a RollingDepth checkpoint such as {PUBLISHED}."
            )
        join_frames(unet)
        use_contiguous_tokens(unet)
        return unet

    def load_vae(self, dtype: torch.dtype = torch.float32) -> AutoencoderKL:
        from diffusers import AutoencoderKL

        vae = _load_network(AutoencoderKL, self.weights("vae"), dtype)
        vae.set_attn_processor(PictureAttention())
        return vae

    def load_scheduler(self) -> DDIMScheduler:
        from diffusers import DDIMScheduler

        with _reading(self.folder / "scheduler"):
            return DDIMScheduler.from_pretrained(self.folder / "scheduler")

    @torch.no_grad()
    def embed_empty_prompt(self) -> Tensor:
        """Return the UNet's constant context, float32 [1, 2, C]. The text encoder is not kept."""
        from transformers import CLIPTextModel, CLIPTokenizer

        with _reading(self.folder / "tokenizer"):
            tokens = CLIPTokenizer.from_pretrained(self.folder / "tokenizer")("").input_ids
        with _reading(folder := self.folder / "text_encoder"):
            variant = "fp16" if self.reads_half("text_encoder") else None
            encoder, report = CLIPTextModel.from_pretrained(
                folder, variant=variant, use_safetensors=True, output_loading_info=True
            )
            if report["missing_keys"]:
                raise ValueError("weights are missing")
        context: Tensor = encoder.float()(torch.tensor([tokens])).last_hidden_state
        return context


def find_checkpoint(
    name: str | Path,
    *,
    half: bool = False,
    downloads: Path | None = None,
    runtime: Runtime | None = None,
    offline: bool = False,
) -> Checkpoint:
    """Return the checkpoint that a folder, a hub name or `demo` names, downloading what it lacks.

    With `half`, the half-size weights are enough. Downloads go to a folder of the repository's name
    in `downloads`, by default in the hub's cache. With `offline`, a missing file is an error.
    """
    folder = DEMO_FOLDER if name == DEMO else Path(name).expanduser()
    if not folder.exists() and isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        folder = _download(name, _files(half, with_vae=True), downloads, runtime, offline)
    if not (folder / INDEX).is_file():
        raise UserError(
            f"{name} is not a checkpoint folder: give the folder that holds {INDEX} and unet/, or "
            f"a hub name such as {PUBLISHED}."
        )
    with _reading(folder / INDEX):
        vae_repo = json.loads((folder / INDEX).read_bytes()).get("_vae")
    missing = [names[-1] for names in missing_files(_files(True, not vae_repo), folder)]
    if missing:
        raise UserError(
            f"The checkpoint in {folder} is incomplete: add {', '.join(missing)} (.bin weights are "
            "never loaded, since they can run code)."
        )
    if not vae_repo:
        return Checkpoint(folder, folder / "vae", half)
    vae_files = [["config.json"], _weight_names(WEIGHT_STEMS["vae"], half=False)]
    return Checkpoint(folder, _download(vae_repo, vae_files, downloads, runtime, offline), half)


def _weight_names(stem: str, half: bool) -> list[str]:
    full = f"{stem}.safetensors"
    return [f"{stem}.fp16.safetensors", full] if half else [full]


def _files(half: bool, with_vae: bool) -> list[list[str]]:
    """List what a checkpoint needs. The index marks a folder as a model, so it comes last."""
    files = [[name] for name in SMALL_FILES]
    for part, stem in WEIGHT_STEMS.items():
        if with_vae or part != "vae":
            files += [[f"{part}/config.json"], _weight_names(f"{part}/{stem}", half)]
    return [*files, [INDEX]]


def _download(
    repo: str,
    files: list[list[str]],
    downloads: Path | None,
    runtime: Runtime | None,
    offline: bool,
) -> Path:
    owner, _, name = repo.rpartition("/")
    folder = (downloads or cache_folder() / owner / "models") / name
    if missing := missing_files(files, folder):
        if offline:
            raise UserError(f"{folder} lacks {missing[0][0]}: download {repo} first.")
        check_model_libraries()
        download(repo, files, folder, runtime or Runtime())
    return folder


def _load_network(network_class: Any, weights: Path, dtype: torch.dtype) -> Any:
    """Build a network without initialising it, then give it every weight or fail."""
    with _reading(folder := weights.parent):
        with torch.device("meta"):
            network = network_class.from_config(network_class.load_config(folder))
        # A mapped file would take its size in RAM again, and stay locked on Windows.
        with safe_open(weights, "pt", backend="pread") as file:
            state = {_current_name(k): file.get_tensor(k).to(dtype) for k in file.offset_keys()}
        network.load_state_dict(state, assign=True)
    return network.eval().requires_grad_(False)


def _current_name(key: str) -> str:
    return ".".join(_OLD_ATTENTION_NAMES.get(word, word) for word in key.split("."))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, TypeError, MemoryError, SafetensorError) as error:
        if isinstance(error, MemoryError) or re.search("allocate|os error 1455", str(error)):
            problem = "does not fit in RAM: close other programs, or enlarge the paging file"
        elif isinstance(error, PermissionError):
            problem = "may not be read: check its permissions"
        else:
            problem = "is damaged or of another kind of model: delete it and download it again"
        raise UserError(f"{path} {problem}.") from error
