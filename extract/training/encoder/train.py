"""Fine-tune one network, on a GPU if there is one. An interrupted run resumes from its checkpoint."""

import argparse
import json
import lzma
import time
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.utils.data import DataLoader

from extract.language.model.features import load_tokenizer
from extract.training.encoder.batches import BatchDataset, plan_batches
from extract.training.encoder.examples import Example, read_training_set
from extract.training.encoder.loss import compute_loss
from extract.training.encoder.network import Network
from extract.training.encoder.prediction import predict_examples

CHECKPOINT_INTERVAL_SECONDS = 300
LOG_INTERVAL_STEPS = 200
WARMUP_SHARE = 0.06
HEAD_LEARNING_RATE = 5e-4


@dataclass(frozen=True)
class TrainingOptions:
    training_set: Path
    pretrained_directory: Path
    output: Path
    """The weights, as safetensors. The predictions for `held_out_fold` are written beside them, as JSON in `.xz`."""
    held_out_fold: int | None = None
    epoch_count: int = 12
    learning_rate: float = 1.5e-4
    document_share: float = 1.0
    """The share of the labelled documents to train on, for a learning curve."""
    worker_count: int = 0


def train_network(options: TrainingOptions) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # arithmetic on denormal gradients is very slow on a CPU
    torch.set_float32_matmul_precision("high")
    torch.backends.cuda.enable_cudnn_sdp(False)  # it compiles a kernel for each new batch shape
    full_set = read_training_set(options.training_set)
    training_set = replace(full_set, examples=[e for e in full_set.examples if _is_trained_on(e, options)])
    tokenizer = load_tokenizer(str(options.pretrained_directory / "tokenizer.json"))
    plan = plan_batches(training_set.examples, options.epoch_count, seed=0)
    network = Network(str(options.pretrained_directory)).to("cuda" if torch.cuda.is_available() else "cpu")
    _optimize(network, BatchDataset(training_set, tokenizer, plan, seed=0), options)

    partial_output = options.output.with_suffix(".partial")
    if options.held_out_fold is not None:
        held_out = [example for example in full_set.examples if example.fold == options.held_out_fold]
        wordings = {key: full_set.wordings[key] for key in full_set.groups["starter"]}
        predictions = predict_examples(network, tokenizer, held_out, wordings)
        options.output.with_suffix(".xz").write_bytes(lzma.compress(json.dumps(predictions).encode(), preset=1))
    trained = {name: weight.detach().half() for name, weight in network.named_parameters() if weight.requires_grad}
    save_file(trained, partial_output)
    partial_output.replace(options.output)
    options.output.with_suffix(".checkpoint").unlink(missing_ok=True)


def _is_trained_on(example: Example, options: TrainingOptions) -> bool:
    is_sampled = zlib.crc32(example.text_id.encode()) % 100 < 100 * options.document_share
    return example.fold != options.held_out_fold and (is_sampled or example.source != "documents")


def _optimize(network: Network, batches: BatchDataset, options: TrainingOptions) -> None:
    device = next(network.parameters()).device
    pretrained = [weight for weight in network.encoder.transformer.parameters() if weight.requires_grad]
    heads = [weight for name, weight in network.named_parameters() if ".transformer." not in name]
    optimizer = torch.optim.AdamW([{"params": pretrained}, {"params": heads}], betas=(0.9, 0.98), fused=True)
    checkpoint_path, first_step = options.output.with_suffix(".checkpoint"), 0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, map_location=device, weights_only=True)
        network.load_state_dict(checkpoint["network"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        first_step = checkpoint["step"]

    steps = range(first_step, len(batches))
    loader = DataLoader(
        batches, batch_size=None, sampler=steps, num_workers=options.worker_count, pin_memory=device.type == "cuda"
    )
    started_at = saved_at = time.monotonic()
    total_losses = torch.zeros(4, device=device)
    network.train()
    for step, batch in enumerate(loader, first_step + 1):
        progress = step / (len(batches) + 1)
        factor = min(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE))
        for group, rate in zip(optimizer.param_groups, (options.learning_rate, HEAD_LEARNING_RATE), strict=True):
            group["lr"] = rate * factor
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            losses = compute_loss(network, {key: value.to(device, non_blocking=True) for key, value in batch.items()})
        torch.autograd.backward(losses.sum())
        torch.nn.utils.clip_grad_norm_([*pretrained, *heads], 5.0)
        optimizer.step()
        optimizer.zero_grad()
        total_losses += losses.detach()
        if step % LOG_INTERVAL_STEPS == 0:
            means = " ".join(f"{loss / LOG_INTERVAL_STEPS:.3f}" for loss in total_losses.tolist())
            print(f"{options.output.name}: {step}/{len(batches)}, {time.monotonic() - started_at:.0f} s, loss {means}")
            total_losses.zero_()
        if time.monotonic() - saved_at > CHECKPOINT_INTERVAL_SECONDS:
            partial_path = options.output.with_suffix(".partial")
            torch.save(
                {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, partial_path
            )
            partial_path.replace(checkpoint_path)
            saved_at = time.monotonic()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    for name in ("training_set", "pretrained_directory", "output"):
        parser.add_argument(name, type=Path)
    for name in ("--held-out-fold", "--epoch-count", "--worker-count"):
        parser.add_argument(name, type=int)
    for name in ("--learning-rate", "--document-share"):
        parser.add_argument(name, type=float)
    train_network(TrainingOptions(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
