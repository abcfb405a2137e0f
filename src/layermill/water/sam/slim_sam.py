"""Slim SAM: ViT-B's first blocks at 512 px, one output mask, and a small head that restores thin lines."""

import json
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import SamConfig, SamModel

from layermill.errors import InputError
from layermill.gis.files import PathLike
from layermill.learn.modelfile import rebuilding
from layermill.nets.encoders import standardised
from layermill.nets.hub import WEIGHTS_FILE, pretrained_folder
from layermill.nets.torch_ops import TorchOps
from layermill.nets.weights import pretrained_tensors
from layermill.water.mask.training_tiles import TILE_SIDE
from layermill.water.sam.inputs import BLUENESS, CORE, RGB

#: One of the decoder's logits covers this many pixels each way.
DECODER_STRIDE = 4
#: The margin in pixels that the detail head needs around a window.
HEAD_REACH = 32

_BLOCKS = 8
# SAM's windows of 14 would pad 32 x 32 tokens to 42 x 42. Windows of 16 fit.
_WINDOW = 16
_HEAD_INPUTS = 9
_HEAD_WIDTH = 16
_HEAD_DILATIONS = (1, 2, 4, 8, 1)
# The logit that stands for the colour mask, as SAM's dense prompt and in the head's output.
_PROMPT_LOGIT = 6.0
_PRIOR_LOGIT = 2.0

_KEPT_SETTINGS = {
    "vision_config": ("hidden_size", "output_channels", "num_attention_heads", "mlp_dim", "num_pos_feats"),
    "prompt_encoder_config": ("hidden_size", "mask_input_channels"),
    "mask_decoder_config": (
        "hidden_size",
        "mlp_dim",
        "num_hidden_layers",
        "num_attention_heads",
        "iou_head_hidden_dim",
    ),
}


class DetailHead(nn.Module):
    """Dilated convolutions that correct the mask prompt at full resolution. Untrained, they return it."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(_HEAD_INPUTS, _HEAD_WIDTH, 3, padding=1, padding_mode="replicate")
        self.steps = nn.ModuleList(
            nn.Conv2d(_HEAD_WIDTH, _HEAD_WIDTH, 3, padding=rate, dilation=rate) for rate in _HEAD_DILATIONS
        )
        self.last = nn.Conv2d(_HEAD_WIDTH, 1, 1)
        for parameter in self.last.parameters():
            nn.init.zeros_(parameter)

    def forward(self, channels: Tensor, prompt: Tensor, decoded: Tensor) -> Tensor:
        """Return logits, from the input channels, the mask prompt and the decoder's upsampled logits."""
        # Both are scaled to be 0 on paper, which is 0.92 of white, and about 1 on water.
        absorbed = 3 * (0.92 - channels[:, RGB] / 255)
        blueness = channels[:, BLUENESS] / 64
        red, _, blue = absorbed.split(1, dim=1)
        water = (prompt > 0).float()
        core = (prompt == CORE).float()
        inputs = torch.cat([absorbed, blueness, red - blue, water, core, decoded.float().tanh()], dim=1)
        features = self.first(inputs.contiguous(memory_format=torch.channels_last)).relu_()
        for step in self.steps:
            features = features + step(features).relu_()
        return self.last(features).float() + _PRIOR_LOGIT * (2 * water - 1)


def upsampled(logits: Tensor) -> Tensor:
    """Bring the decoder's logits to the image's resolution."""
    return functional.interpolate(logits.float(), scale_factor=DECODER_STRIDE, mode="bilinear")


class TrainableLayers(nn.Module):
    """All that is trained: the encoder's last `blocks` and neck, the prompt encoder, decoder and head."""

    positions: Tensor

    def __init__(self, sam: SamModel, head: DetailHead, blocks: int) -> None:
        super().__init__()
        layers = sam.vision_encoder.layers
        self.blocks = nn.Sequential(*layers[len(layers) - blocks :])
        self.neck = sam.vision_encoder.neck
        self.prompt_encoder = sam.prompt_encoder
        self.decoder = sam.mask_decoder
        self.head = head
        self.prompt_encoder.shared_embedding.requires_grad_(False)
        positions = sam.get_image_wide_positional_embeddings()
        self.register_buffer("positions", positions.detach(), persistent=False)

    def forward(
        self, tokens: Tensor, prompt: Tensor, points: Tensor, labels: Tensor, boxes: Tensor | None = None
    ) -> Tensor:
        """Return the decoder's (n, 1, 128, 128) logits, from the frozen blocks' tokens and the prompts."""
        water_share = functional.avg_pool2d((prompt > 0).float(), DECODER_STRIDE)
        prompt_logits = (2 * water_share - 1) * _PROMPT_LOGIT
        sparse, dense = self.prompt_encoder(points[:, None], labels[:, None], None, prompt_logits)
        if boxes is not None and boxes.shape[1]:
            corners, _ = self.prompt_encoder(None, None, boxes, None)
            sparse = torch.cat([sparse, corners.flatten(1, 2)[:, None]], dim=2)
        positions = self.positions.expand(len(tokens), -1, -1, -1)
        embedding = self.neck(self.blocks(tokens.float()))
        masks = self.decoder(embedding, positions, sparse, dense, multimask_output=False)[0]
        return masks[:, 0]


class SlimSam(nn.Module):
    """The whole network. `settings` are the sizes of a transformers `SamConfig`, as a model file has them."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = dict(settings)
        config: dict[str, Any] = deepcopy(self.settings) | {"attn_implementation": "sdpa"}
        self.sam = SamModel(SamConfig(**config))
        self.head = DetailHead()

    @property
    def blocks(self) -> int:
        """The number of the encoder's blocks."""
        return len(self.sam.vision_encoder.layers)

    def tokens(self, rgb: Tensor, tuned_blocks: int = 0) -> Tensor:
        """Run (n, 3, 512, 512) colours from 0 to 255 through the encoder, but for its last `tuned_blocks`."""
        encoder = self.sam.vision_encoder
        tokens = encoder.patch_embed(standardised(TorchOps(self, rgb.device), rgb)) + encoder.pos_embed
        for block in encoder.layers[: self.blocks - tuned_blocks]:
            tokens = block(tokens)
        return tokens


def from_pretrained(weights: PathLike) -> SlimSam:
    """Cut a pretrained SAM, given by hub name or folder, down to a slim one with an untrained head."""
    folder = pretrained_folder(weights, (WEIGHTS_FILE, "config.json"))
    with rebuilding(folder):
        config = json.loads((folder / "config.json").read_text("utf-8"))
        if config.get("model_type") != "sam":
            raise InputError(f"{weights}: is not a SAM. Give `weights` laid out like facebook/sam-vit-base.")
        network = SlimSam(_slim_settings(SamConfig.from_dict(config)))
        pretrained = pretrained_tensors(folder)
        tied = pretrained["shared_image_embedding.positional_embedding"]
        pretrained.setdefault("prompt_encoder.shared_embedding.positional_embedding", tied)
        slim = network.sam.state_dict()
        network.sam.load_state_dict({name: _resized(name, pretrained[name], slim[name]) for name in slim})
    return network.eval()


def _slim_settings(full: Any) -> dict[str, Any]:
    settings = {
        part: {name: getattr(getattr(full, part), name) for name in names}
        for part, names in _KEPT_SETTINGS.items()
    }
    blocks = min(_BLOCKS, full.vision_config.num_hidden_layers)
    settings["vision_config"] |= {
        "image_size": TILE_SIDE,
        "num_hidden_layers": blocks,
        "window_size": _WINDOW,
        "global_attn_indexes": [block for block in full.vision_config.global_attn_indexes if block < blocks],
    }
    settings["prompt_encoder_config"]["image_size"] = TILE_SIDE
    settings["mask_decoder_config"]["num_multimask_outputs"] = 0
    return settings


def _resized(name: str, full: Tensor, slim: Tensor) -> Tensor:
    """A pretrained tensor in the slim network's shape."""
    if full.shape == slim.shape:
        return full
    if name.endswith("pos_embed"):
        channels_first = full.permute(0, 3, 1, 2)
        return functional.interpolate(channels_first, slim.shape[1:3], mode="area").permute(0, 2, 3, 1)
    if "rel_pos" in name:  # tiles are not resized, so each offset keeps its meaning
        centred = torch.arange(len(slim)) + (len(full) - len(slim)) // 2
        return full[centred.clamp(0, len(full) - 1)]
    return full[: len(slim)]  # the first of the four output masks
