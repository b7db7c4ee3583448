"""Rebuild the extractor's weights: `make weights DATA=...`. It resumes from what `build/weights` holds."""

import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

from extract.language.model.inference import WEIGHTS_DIRECTORY
from extract.training.calibration import calibrate_scorer
from extract.training.encoder.examples import FOLD_COUNT, write_training_set
from extract.training.encoder.export import export_network
from extract.training.encoder.train import TrainingOptions, train_network
from extract.training.linear.train import train_linear_models
from extract.training.training_set import build_training_set

PRETRAINED_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PRETRAINED_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
WORK_DIRECTORY = Path("build/weights")


def build_weights(data_directory: Path, epoch_count: int) -> None:
    """Train the encoder on everything, and once without each fold. The folds' predictions calibrate the scorer."""
    pretrained_directory, training_set = WORK_DIRECTORY / "pretrained", WORK_DIRECTORY / "training_set.xz"
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        hf_hub_download(PRETRAINED_MODEL, name, revision=PRETRAINED_REVISION, local_dir=pretrained_directory)
    if not training_set.exists():
        partial_path = training_set.with_suffix(".partial")
        write_training_set(build_training_set(data_directory), partial_path)
        partial_path.replace(training_set)
    outputs = {fold: WORK_DIRECTORY / f"without_fold_{fold}.safetensors" for fold in range(FOLD_COUNT)}
    shipped_output = WORK_DIRECTORY / "shipped.safetensors"
    for fold, output in (*outputs.items(), (None, shipped_output)):
        if not output.exists():
            train_network(TrainingOptions(training_set, pretrained_directory, output, fold, epoch_count))
    train_linear_models(data_directory)
    export_network(pretrained_directory, shipped_output, WEIGHTS_DIRECTORY)
    calibrate_scorer(data_directory, [output.with_suffix(".xz") for output in outputs.values()])
    print(
        f"Wrote {WEIGHTS_DIRECTORY} ({sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.iterdir()) / 1e6:.1f} MB)"
    )


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[1] or not sys.argv[2].isdecimal():
        sys.exit("Usage: make weights DATA=DIRECTORY [EPOCHS=NUMBER]")
    build_weights(Path(sys.argv[1]), int(sys.argv[2]))
