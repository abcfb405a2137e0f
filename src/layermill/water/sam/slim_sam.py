"""Slim SAM: ViT-B's first blocks at 512 px, one output mask, and a small head that restores thin lines."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import SamConfig, SamModel

from layermill.errors import InputError
from layermill.gis.files import PathLike
from layermill.learn.modelfile import rebuilding
from layermill.nets.encoders import standardised
from layermill.nets.weights import WEIGHTS_FILE, pretrained_folder, pretrained_tensors
from layermill.water.sam.inputs import CORE, SIDE

#: The decoder's logits are this many times coarser than the image.
COARSER = 4
#: How far the detail head sees.
HEAD_REACH = 32

_BLOCKS = 8
# SAM's windows of 14 would pad 32 x 32 tokens to 42 x 42. Windows of 16 fit.
_WINDOW = 16
_HEAD_WIDTH = 16
_HEAD_RATES = (1, 2, 4, 8, 1)
_PROMPT_LOGIT, _PRIOR_LOGIT = 6.0, 2.0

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
    """Full-resolution logits from the five layers, the mask prompt and the decoder's enlarged logits.

    It learns a correction to the prompt, which untrained it returns.
    """

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(9, _HEAD_WIDTH, 3, padding=1, padding_mode="replicate")
        self.steps = nn.ModuleList(
            nn.Conv2d(_HEAD_WIDTH, _HEAD_WIDTH, 3, 1, rate, rate) for rate in _HEAD_RATES
        )
        self.last = nn.Conv2d(_HEAD_WIDTH, 1, 1)
        for parameter in self.last.parameters():
            nn.init.zeros_(parameter)

    def forward(self, layers: Tensor, prompt: Tensor, coarse: Tensor) -> Tensor:
        ink, blue = 3 * (0.92 - layers[:, :3] / 255), layers[:, 3:] / 64
        wet, core = (prompt > 0).float(), (prompt == CORE).float()
        given = torch.cat([ink, blue, ink[:, :1] - ink[:, 2:], wet, core, coarse.float().tanh()], 1)
        x = self.first(given.contiguous(memory_format=torch.channels_last)).relu_()
        for step in self.steps:
            x = x + step(x).relu_()
        return self.last(x).float() + _PRIOR_LOGIT * (2 * wet - 1)


def enlarged(coarse: Tensor) -> Tensor:
    return functional.interpolate(coarse.float(), scale_factor=COARSER, mode="bilinear")


class Top(nn.Module):
    """All that is trained: the encoder's last `blocks` and neck, the prompt encoder, decoder and head."""

    positions: Tensor

    def __init__(self, sam: SamModel, head: DetailHead, blocks: int) -> None:
        super().__init__()
        layers = sam.vision_encoder.layers
        self.blocks, self.neck = nn.Sequential(*layers[len(layers) - blocks :]), sam.vision_encoder.neck
        self.prompt_encoder, self.decoder, self.head = sam.prompt_encoder, sam.mask_decoder, head
        self.prompt_encoder.shared_embedding.requires_grad_(False)
        positions = sam.get_image_wide_positional_embeddings()
        self.register_buffer("positions", positions.detach(), persistent=False)

    def forward(
        self, tokens: Tensor, prompt: Tensor, points: Tensor, labels: Tensor, boxes: Tensor | None = None
    ) -> Tensor:
        """Coarse logits (n, 1, 128, 128). `points` are (n, k, 2); `labels` 1 is water, 0 not, -1 no point."""
        logits = (2 * functional.avg_pool2d((prompt > 0).float(), COARSER) - 1) * _PROMPT_LOGIT
        sparse, dense = self.prompt_encoder(points[:, None], labels[:, None], None, logits)
        if boxes is not None and boxes.shape[1]:
            corners = self.prompt_encoder(None, None, boxes, None)[0]
            sparse = torch.cat([sparse, corners.flatten(1, 2)[:, None]], 2)
        positions = self.positions.expand(len(tokens), -1, -1, -1)
        embedding = self.neck(self.blocks(tokens.float()))
        return self.decoder(embedding, positions, sparse, dense, multimask_output=False)[0][:, 0]


class SlimSam(nn.Module):
    """`settings` are the sizes of a transformers `SamConfig`, as stored in the model file."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = json.loads(json.dumps(settings))
        config = SamConfig(**json.loads(json.dumps(settings)) | {"attn_implementation": "sdpa"})
        self.sam, self.head = SamModel(config), DetailHead()

    @property
    def blocks(self) -> int:
        return len(self.sam.vision_encoder.layers)

    def tokens(self, rgb: Tensor, leaving: int = 0) -> Tensor:
        """The output of the encoder's blocks but the last `leaving`, for (n, 3, 512, 512) colours to 255."""
        encoder = self.sam.vision_encoder
        x = encoder.patch_embed(standardised(rgb.float())) + encoder.pos_embed
        for block in encoder.layers[: self.blocks - leaving]:
            x = block(x)
        return x

    def top(self, blocks: int = 0) -> Top:
        return Top(self.sam, self.head, blocks)


def slimmed(weights: PathLike) -> SlimSam:
    """Cut a pretrained SAM, by hub name or folder, down to a slim one with an untrained head."""
    folder = pretrained_folder(weights, (WEIGHTS_FILE, "config.json"))
    with rebuilding(folder):
        stated = json.loads((folder / "config.json").read_text("utf-8"))
        if stated.get("model_type") != "sam":
            raise InputError(f"{weights}: is not a SAM. Give weights laid out like facebook/sam-vit-base.")
        network, tensors = SlimSam(_slim_settings(SamConfig.from_dict(stated))), pretrained_tensors(folder)
        tied = tensors["shared_image_embedding.positional_embedding"]
        tensors.setdefault("prompt_encoder.shared_embedding.positional_embedding", tied)
        network.sam.load_state_dict(
            {k: _fitted(k, tensors[k], v) for k, v in network.sam.state_dict().items()}
        )
    return network.eval()


def _slim_settings(full: Any) -> dict[str, Any]:
    settings = {
        part: {n: getattr(getattr(full, part), n) for n in names} for part, names in _KEPT_SETTINGS.items()
    }
    blocks = min(_BLOCKS, full.vision_config.num_hidden_layers)
    everywhere = [block for block in full.vision_config.global_attn_indexes if block < blocks]
    settings["vision_config"] |= {"image_size": SIDE, "num_hidden_layers": blocks, "window_size": _WINDOW}
    settings["vision_config"] |= {"global_attn_indexes": everywhere}
    settings["prompt_encoder_config"] |= {"image_size": SIDE}
    settings["mask_decoder_config"] |= {"num_multimask_outputs": 0}
    return settings


def _fitted(name: str, full: Tensor, wanted: Tensor) -> Tensor:
    """A pretrained tensor in the slim network's shape."""
    if full.shape == wanted.shape:
        return full
    if name.endswith("pos_embed"):
        return functional.interpolate(full.permute(0, 3, 1, 2), wanted.shape[1:3], mode="area").permute(
            0, 2, 3, 1
        )
    if "rel_pos" in name:  # tiles are not resized, so each offset keeps its meaning
        return full[(torch.arange(len(wanted)) + (len(full) - len(wanted)) // 2).clamp(0, len(full) - 1)]
    return full[: len(wanted)]  # the first of the four output masks
