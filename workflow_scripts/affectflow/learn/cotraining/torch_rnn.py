"""Batched training of many recurrent networks in torch, for any cell, context and device."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from affectflow.errors import InputError
from affectflow.learn.cotraining.batching import Sequences, Weights
from affectflow.learn.cotraining.settings import RnnSettings

MAX_BATCH_VALUES = 2**24


def train_networks(
    initial: Weights,
    pool: Sequences,
    labellings: Sequence[np.ndarray],
    batches: Sequence[np.ndarray],
    settings: RnnSettings,
) -> list[Weights]:
    """Train one network for each labelling and its `batches`.

    The summed loss gives each network an independent gradient, and Adam is elementwise. A network's
    weights are copied out at its last step.
    """
    device = _resolve_device(settings.device)
    schedule = np.full((max(map(len, batches)), len(batches), settings.batch_size), -1)
    for network, network_batches in enumerate(batches):
        schedule[: len(network_batches), network] = network_batches
    to_tensor = partial(torch.as_tensor, device=device)
    features, sequences = to_tensor(pool.features), to_tensor(pool.steps)
    labels, all_rows = to_tensor(np.array(labellings, dtype=np.int64)), to_tensor(schedule)
    stacked = [to_tensor(matrix).repeat(len(batches), 1, 1).requires_grad_() for matrix in initial]
    optimiser = torch.optim.Adam(stacked, lr=settings.learning_rate, fused=True)
    trained = [initial] * len(batches)
    with torch.enable_grad():
        for step, rows in enumerate(all_rows, start=1):
            valid_mask, rows = rows >= 0, rows.clamp(min=0)
            logits = _compute_logits(stacked, features, sequences[rows], settings.cell)
            y_true = labels.gather(1, rows).clamp(min=0)
            losses = torch.nn.functional.cross_entropy(logits, y_true, reduction="none")
            optimiser.zero_grad()
            row_counts = valid_mask.sum(dim=1, keepdim=True).clamp(min=1)
            (losses * valid_mask / row_counts).sum().backward()
            optimiser.step()
            for network, network_batches in enumerate(batches):
                if len(network_batches) == step:
                    matrices = (matrix[network].detach().cpu().numpy().copy() for matrix in stacked)
                    trained[network] = Weights(*matrices)
    return trained


def predict_proba(weights: Weights, settings: RnnSettings, samples: Sequences) -> np.ndarray:
    stacked = [torch.as_tensor(matrix, device=settings.device)[None] for matrix in weights]
    features, sequences = (torch.as_tensor(values, device=settings.device) for values in samples)
    batches = sequences.split(max(1, MAX_BATCH_VALUES // (sequences.shape[1] * features.shape[1])))
    inputs = features.float()
    logits = [_compute_logits(stacked, inputs, rows[None], settings.cell)[0].T for rows in batches]
    return np.asarray(torch.cat(logits).cpu().double().softmax(dim=1))


def _compute_logits(
    stacked: list[torch.Tensor], features: torch.Tensor, sequences: torch.Tensor, cell: str
) -> torch.Tensor:
    """Return `(n_networks, n_classes, batch_size)` logits.

    `sequences` is `(n_networks, batch_size, length)` rows of `features`.
    """
    input_weights, output_weights, recurrent_weights = stacked
    networks, batch_size, length = sequences.shape
    rows = sequences.transpose(1, 2)
    inputs = features.index_select(0, rows.clamp(min=0).flatten())
    input_terms = input_weights @ inputs.view(networks, batch_size * length, -1).mT
    hidden = cell_state = features.new_zeros(networks, recurrent_weights.shape[2], batch_size)
    for step, gates in enumerate(input_terms.split(batch_size, dim=2)):
        if step:
            gates = torch.baddbmm(gates, recurrent_weights, hidden)
        # Before a sequence begins its gates are held at zero, and so its state stays zero.
        gates = gates * (rows[:, step, None] >= 0)
        if cell == "lstm":
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
            update = input_gate.sigmoid() * candidate.tanh()
            cell_state = forget_gate.sigmoid() * cell_state + update
            hidden = output_gate.sigmoid() * cell_state.tanh()
        else:
            hidden = gates.tanh()
    return torch.baddbmm(output_weights[..., -1:], output_weights[..., :-1], hidden)


def _resolve_device(name: str) -> torch.device:
    try:
        return torch.zeros(0, device=name).device
    except (AssertionError, RuntimeError) as error:
        reason = f"which torch cannot use here: {str(error).splitlines()[0]}"
        raise InputError(f"rnn.device is '{name}', {reason}") from error
