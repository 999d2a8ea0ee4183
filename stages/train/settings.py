from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from stages.model.architecture import BLENDS, BRAINDECODE, ENCODERS, LINEAR
from stages.model.wavelets import PAPER_BANDS, STATIC_FILTERS, mother_wavelet
from stages.settings import Settings, Subjects, choose, names, one_of, words
from stages.train.presets import PRESETS

# The prefixes of the inputs that a model learns from, and of those that it will be tested on.
TRAINED_ON, TESTED_ON = "epochs ", "test"
PAPER_FUSIONS = ("original", "centre", "saliency", *BLENDS)
# Which copies of a picture each fusion needs the features of, unless it is the blur pair.
VIEWS = {"original": "original", "bank": "bank", "uncertainty": "uncertainty"}
# The parts that validation can choose, and the two values that each is tried with.
ALTERNATIVES: dict[str, tuple[Any, Any]] = {
    "regions": ("mean", "each"),
    "picture-map": ("linear", "adapter"),
    "encoder": ("mlp", "ved"),
    "bands": (True, False),
}
CALIBRATION = {"adapt", "mean_shift"}
FEWEST_ADAPTED = 20


class TrainSettings(Settings):
    FORMAT_1 = names(
        "subject preset loso joint adapt protocol epochs seed ensemble choose batch_size learning_rate momentum "
        "weight_decay precision bands wavelet static_filter encoder dropout attention fusion blend image_network "
        "negatives regions picture_map rank width normalise logit_scale boundary boundary_weight confidence "
        "entropy_weight multi_positive mixup mean_shift"
    )

    EARLIER: ClassVar = {"decoder": "network", "regularise": False, "refit": False}

    subject: Subjects = Field((), description="Subjects, as 3, 03 or sub-03. By default all that were preprocessed.")
    preset: Annotated[str, one_of(PRESETS)] = Field("default", description=f"A method: {', '.join(PRESETS)}.")
    decoder: Annotated[str, one_of(["both", LINEAR, "network"])] = Field(
        "both", description="The 'linear' closed form, the 'network', or 'both' by a weight chosen on validation."
    )
    refit: bool = Field(True, description="Once validation has chosen, fit again with its pictures too.")
    loso: bool = Field(False, description="Leave one subject out: train on the others, test on this one.")
    joint: bool = Field(False, description="Train one model on all subjects, with a small layer for each.")
    folds: int | None = Field(
        None, ge=2, le=100, description="Cross-validate: train K models, so that each concept is held out once."
    )
    adapt: int | None = Field(
        None,
        ge=FEWEST_ADAPTED,
        description="Train jointly on the others, then fit this subject's layer on N of their training pictures.",
    )
    protocol: Annotated[str, one_of(["zero-shot", "paired"])] = Field(
        "zero-shot", description="'paired' is the authors' scheme, in which the candidates leak the answer."
    )
    epochs: PositiveInt = Field(
        50, description="The most passes over the data. The best one on held-out concepts is kept."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of the initial weights, batch order and dropout.")
    ensemble: int = Field(1, ge=1, le=32, description="Average the scores of this many models.")
    choose: Annotated[tuple[Annotated[str, one_of(ALTERNATIVES)], ...], BeforeValidator(words)] = Field(
        (), description=f"Parts to try both ways, keeping the better on validation: {', '.join(ALTERNATIVES)}, or none."
    )
    regularise: bool = Field(
        True, description="Whiten the network's input, weigh its bands, average its weights, and stop early."
    )
    batch_size: int = Field(256, ge=2, le=4096, description="Pairs per step.")
    learning_rate: float = Field(1e-3, gt=0, description="AdamW's rate. With --no-regularise the default is 1e-4.")
    momentum: float = Field(0.9, ge=0, lt=1, description="AdamW's first beta.")
    weight_decay: float = Field(1e-4, ge=0, description="AdamW's decay.")
    precision: Annotated[str, one_of(["auto", "float32"])] = Field(
        "auto", description="'auto' multiplies in bfloat16 where the hardware has it; 'float32' never does."
    )

    bands: bool = Field(True, description="Filter the signal through learnable wavelet bands.")
    wavelet: str = Field(
        "morlet",
        description="'morlet', a continuous PyWavelets name such as mexh, or the authors' exact 'paper' bands.",
    )
    static_filter: Annotated[str, one_of(STATIC_FILTERS)] | None = Field(
        None, description="A fixed filter instead of the bands: low (below 8 Hz), mid or high (above 40 Hz)."
    )
    encoder: str = Field("mlp", description=f"The brain encoder: {', '.join(ENCODERS)}, or {BRAINDECODE}MODEL.")
    dropout: float = Field(0.3, ge=0, lt=1, description="Dropout in the mlp encoder.")

    attention: bool = Field(
        True, description="Let the signal blend the blur pair. Without it, the centre copy is used."
    )
    fusion: Annotated[str, one_of([*PAPER_FUSIONS, "uncertainty", "bank"], center="centre")] = Field(
        "attention",
        description=f"What stands for a picture: {', '.join(PAPER_FUSIONS)}, UBP's uncertainty, or the blur bank.",
    )
    blend: Annotated[str, one_of(["features", "pixels"])] = Field(
        "features", description="Fuse cached 'features', or 'pixels' with an image network behind them."
    )
    image_network: Annotated[str, one_of(["fine-tuned", "frozen", "small"])] = Field(
        "fine-tuned",
        description="For pixels: CLIP 'fine-tuned' or 'frozen', or a 'small' network trained from nothing.",
    )
    negatives: int = Field(3, ge=1, description="For pixels: wrong pictures fused with each query in training.")
    regions: Annotated[str, one_of(["weighted", "mean", "each"])] = Field(
        "weighted",
        description="Map the feature grid 'weighted' as the closed form found best, its 'mean', or 'each' region.",
    )
    picture_map: Annotated[str, one_of(["linear", "adapter", "none"])] = Field(
        "linear", description="What is learned on the features: 'linear', a two-layer 'adapter', or 'none'."
    )
    rank: PositiveInt = Field(
        128, description="Axes kept of the difference between the two copies; 32 at most with weighted regions."
    )
    width: int = Field(512, ge=2, le=4096, description="Size of the space in which brain and picture meet.")

    normalise: Annotated[str, one_of(["picture", "both"])] = Field(
        "picture", description="Which vectors have unit length in the loss: the 'picture' one or 'both'."
    )
    logit_scale: PositiveFloat | None = Field(
        None, description="A fixed scale of the logits. By default it is learned."
    )
    boundary: bool = Field(True, description="Pull outlying pairs back with the boundary loss.")
    boundary_weight: float = Field(0.01, ge=0, description="Weight of the boundary loss.")
    confidence: float = Field(0.95, gt=0, lt=1, description="Share of matched pairs inside the boundary.")
    entropy_weight: float = Field(0.01, ge=0, description="Weight of the band weights' entropy in the loss.")
    multi_positive: bool = Field(
        False, description="Put all subjects' responses to a picture in one batch, as matches."
    )
    mixup: bool = Field(False, description="Mix each response with another subject's to the same picture.")
    mean_shift: bool = Field(
        False, description="With --loso: centre the new subject's vectors, by their unlabelled training responses."
    )

    @field_validator("choose", mode="before")
    @classmethod
    def _none_is_no_part(cls, parts: object) -> list[str]:
        return [part for part in dict.fromkeys(words(parts)) if part.lower() != "none"]

    @field_validator("wavelet")
    @classmethod
    def _wavelet_exists(cls, family: str) -> str:
        try:
            if family.lower() not in ("morlet", PAPER_BANDS) and mother_wavelet(family.lower()).frequency == 0:
                raise ValueError
        except ValueError:
            raise ValueError("choose morlet, or a continuous PyWavelets name: morl, mexh, gaus2, cmor1.5-1.0") from None
        return family.lower()

    @field_validator("encoder")
    @classmethod
    def _encoder_exists(cls, name: str) -> str:
        if name.lower().startswith(BRAINDECODE):
            return name.lower()
        return choose(name, [*ENCODERS, f"{BRAINDECODE}MODEL"], {"nice": "tsconv"})

    def _implied(self) -> dict[str, Any]:
        """So that two ways to ask for one model give one key."""
        is_ridge = self.encoder == "ridge"
        unfused = self.fusion == "attention" and (is_ridge or not self.attention)
        implied: dict[str, Any] = {"fusion": "centre" if unfused else self.fusion}
        if self.decoder == LINEAR and self.fusion == "attention":  # then it needs no saliency
            implied["fusion"] = "original"
        implied["attention"] = implied["fusion"] == "attention"
        if not implied["attention"]:  # no candidate sees a signal, so there is nothing to leak
            implied["protocol"] = "zero-shot"
        if self.static_filter or is_ridge or self.decoder == LINEAR:
            implied["bands"] = False
        if self.blend == "pixels" or is_ridge:
            implied |= {"picture_map": "none", **self.EARLIER}
        if not implied.get("regularise", self.regularise) and "learning_rate" not in self.model_fields_set:
            implied["learning_rate"] = 1e-4
        if implied.get("protocol", self.protocol) == "paired":  # a closed form would water down the leak
            implied["decoder"] = "network"
        unmapped = implied.get("picture_map", self.picture_map) == "none"
        if self.regions == "weighted" and (unmapped or self.fusion in ("bank", "uncertainty")):
            implied["regions"] = "mean"
        return implied | ({"loso": True, "joint": True} if self.adapt else {})

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.decoder == LINEAR and (self.blend == "pixels" or self.encoder != "mlp" or self.choose):
            raise ValueError("The closed form has no network, so it takes none of --blend, --encoder and --choose")
        if self.decoder == LINEAR and self.fusion in ("centre", "saliency"):
            raise ValueError("The closed form reads the mean of the blur pair, not one copy. Give --fusion linear")
        self.__dict__.update(self._implied())
        if conflict := self._conflict():
            raise ValueError(conflict)
        return self

    def _conflict(self) -> str | None:
        pixels, across = self.blend == "pixels", self.multi_positive or self.mixup
        if self.mean_shift and not self.loso:
            return "--mean-shift is for a subject that the model has not seen. Add --loso"
        if across and not self.pooled:
            return "--multi-positive and --mixup need several subjects. Add --loso or --joint"
        if pixels and (self.fusion not in PAPER_FUSIONS or self.regions == "each" or self.choose or self.mean_shift):
            return (
                f"--blend pixels takes --fusion {', '.join(PAPER_FUSIONS)}, "
                "and none of --regions each, --choose and --mean-shift"
            )
        if across and (pixels or self.protocol == "paired" or self.fusion == "uncertainty"):
            return "--multi-positive and --mixup do not go with pixels, the paired protocol or --fusion uncertainty"
        if self.fusion in BLENDS and not pixels and (self.picture_map != "linear" or "picture-map" in self.choose):
            return (
                f"--fusion {self.fusion} on cached features needs --picture-map linear, "
                "and a --choose without picture-map"
            )
        needs_descent = pixels or across or self.joint or self.choose or self.ensemble > 1
        if self.encoder == "ridge" and (needs_descent or self.fusion not in PAPER_FUSIONS[:3]):
            return (
                "Ridge regression has a closed form, so it takes --fusion centre, saliency or original, and none of "
                "--blend pixels, --joint, --adapt, --choose, --ensemble, --multi-positive and --mixup"
            )
        if self.image_network != "fine-tuned" and not pixels:
            return "--image-network is for --blend pixels, as in --preset paper"
        return None

    @property
    def pooled(self) -> bool:
        return self.loso or self.joint

    @property
    def solves(self) -> bool:
        """Whether training fits the closed form, as a part of the model or to prepare the network."""
        return self.decoder != "network" or self.regions == "weighted" or self.regularise

    @property
    def split(self) -> str:
        return "loso" if self.loso else "joint" if self.joint else "within-subject"

    @property
    def views(self) -> str:
        return VIEWS.get(self.fusion, "pair")

    @property
    def calibrated(self) -> bool:
        return bool(self.adapt or self.mean_shift)

    @property
    def scored_as(self) -> str:
        """A leak outweighs a calibration."""
        return "calibrated" if self.calibrated and self.protocol != "paired" else self.protocol

    def in_key(self) -> dict[str, Any]:
        return self.keyed(self.FORMAT_1 - {"subject"})
