"""The works that a methods paragraph can cite: the short form, and the entry."""

REFERENCES = {
    "caia": (
        "Yin et al., 2026",
        "Yin, F., Zheng, C., Gong, P., Guan, D. and Zhu, Q. (2026). Neural-visual decoding via cognitive-guided "
        "adaptive blurring and information-constrained alignment. arXiv:2605.16418.",
    ),
    "things-eeg": ("Gifford et al., 2022", "Gifford et al. (2022). THINGS-EEG2 [data set]. https://osf.io/3jk45/"),
    "things-eeg1": (
        "Grootswagers et al., 2022",
        "Grootswagers, T., Zhou, I., Robinson, A. K., Hebart, M. N. and Carlson, T. A. (2022). Human EEG recordings "
        "for 1,854 concepts presented in rapid serial visual presentation streams. Scientific Data 9, 3.",
    ),
    "things-meg": (
        "Hebart et al., 2023",
        "Hebart, M. N., Contier, O., Teichmann, L., Rockter, A. H., Zheng, C. Y., Kidder, A., Corriveau, A., "
        "Vaziri-Pashkam, M. and Baker, C. I. (2023). THINGS-data, a multimodal collection of large-scale datasets for "
        "investigating object representations in human brain and behavior. eLife 12, e82580.",
    ),
    "ubp": (
        "Wu et al., 2025",
        "Wu, H., Li, Q., Zhang, C., He, Z. and Ying, X. (2025). Bridging the vision-brain gap with an "
        "uncertainty-aware blur prior. CVPR, 2246-2257.",
    ),
    "tsconv": (
        "Song et al., 2024",
        "Song, Y., Liu, B., Li, X., Shi, N., Wang, Y. and Gao, X. (2024). Decoding natural images from EEG for object "
        "recognition. arXiv:2308.13234.",
    ),
    "atm": (
        "Li et al., 2024",
        "Li, D., Wei, C., Li, S., Zou, J. and Liu, Q. (2024). Visual decoding and reconstruction via EEG embeddings "
        "with guided diffusion. Advances in Neural Information Processing Systems 37, 102822-102864.",
    ),
    "ved": ("VED", "VED. VisualEEGDecoding [software]. https://github.com/makeitperfect/VisualEEGDecoding"),
    "u2net": ("Qin et al., 2020", "Qin et al. (2020). U2Net [software]. https://github.com/xuebinqin/U-2-Net"),
    "clip": (
        "Radford et al., 2021",
        "Radford, A., Kim, J. W., Hallacy, C., Ramesh, A., Goh, G., Agarwal, S., Sastry, G., Askell, A., Mishkin, P., "
        "Clark, J., Krueger, G. and Sutskever, I. (2021). Learning transferable visual models from natural language "
        "supervision. ICML.",
    ),
    "open_clip": (
        "Ilharco et al., 2021",
        "Ilharco, G., Wortsman, M., Wightman, R. et al. (2021). OpenCLIP [software]. doi:10.5281/zenodo.5143773",
    ),
    "timm": ("Wightman, 2019", "Wightman, R. (2019). PyTorch Image Models [software]. doi:10.5281/zenodo.4414861"),
    "mne": ("MNE-Python contributors", "MNE-Python contributors. MNE-Python [software]. doi:10.5281/zenodo.592483"),
}


class Citations:
    def __init__(self) -> None:
        self.entries: set[str] = set()

    def __call__(self, work: str) -> str:
        """' (Author, year)', or nothing for a work that is not known."""
        if work not in REFERENCES:
            return ""
        self.entries.add(REFERENCES[work][1])
        return f" ({REFERENCES[work][0]})"
