"""The list of built-in models that `isarlab models` prints."""

import textwrap

from isarlab.io.weights import DEFAULT_MODEL, SHIPPED_WEIGHTS_DIRECTORY, read_weights

# In characters, without the indentation.
_LINE_WIDTH = 90
_DESCRIPTIONS = {
    "priornet": "The best image of real targets, with a noise estimate and error bars.",
    "sbl": "Nearly as good, with no learned prior: for scenes unlike anything simulated.",
    "adndeq": "Our variant of the published equilibrium network: it reads the modulus. Slow.",
    "adndeq_paper": "ADnDEQ's network and iteration as published, trained by our recipe. Slow.",
    "adn": "The published 2D-ADN: the fastest learned model, and best when trained on your case.",
    "fista": "The l1 baseline.",
    "admm": "The same l1 problem, solved by ADMM on a Doppler grid twice as fine.",
    "reweighted": "Reweighted l1: less biased than fista on isolated points.",
    "sl0": "2D-SL0, the smoothed l0 baseline, on a Doppler grid twice as fine.",
    "omp": "Orthogonal matching pursuit: for a few isolated points.",
    "iaa": "The iterative adaptive approach: a classical baseline for points under long gaps.",
    "adn_untrained": "2D-ADN at its starting values, as its paper compares.",
    "unet": "A U-Net baseline, with no physics inside.",
    "admmnet": "ADMM-Net, a baseline with learned filters and shrinkage.",
    "dnadmmnet": "DnADMM-Net, a baseline: ADnDEQ's stage, unrolled.",
    "pin": "PIN, a baseline that trains without labels.",
    "adsrnet": "AD-SRNet, a baseline: stripe denoising, then super-resolution.",
    "rd": "The plain Fourier image: for complete data that should be left as it is.",
}


def describe_models() -> str:
    """Text with each built-in model's name, its use, and how its shipped weights were trained."""
    entries = []
    for name, description in _DESCRIPTIONS.items():
        title = f"{name} (default)" if name == DEFAULT_MODEL else name
        lines = textwrap.wrap(description, _LINE_WIDTH)
        lines += textwrap.wrap(_describe_training(name), _LINE_WIDTH)
        entries.append("\n    ".join([title, *lines]))
    return "\n".join(entries)


def _describe_training(name: str) -> str:
    if not (SHIPPED_WEIGHTS_DIRECTORY / f"{name}.safetensors").exists():
        return "Needs no training."
    provenance = read_weights(name).provenance
    data = provenance["data"]
    patterns = data["pattern"] if isinstance(data["pattern"], list) else [data["pattern"]]
    patterns += provenance["gap_net"]["data"]["pattern"] if "gap_net" in provenance else []
    minutes = provenance.get("processor_minutes")
    budget = f" for {minutes:.0f} processor minutes" if minutes else ""
    return (
        f"Trained{budget} on simulated {data['name']} scenes: ratio {data['ratio']}, "
        f"SNR {data['snr_db']} dB, {', '.join(dict.fromkeys(patterns))} sampling."
    )
