"""Distillation of a kernel model from training rows onto synthetic landmarks.

The RBF kernel is wide, so a fitted expansion is nearly its linear term plus a quadratic term in the
leading principal components. Random points in the span of those few directions can express both.
The constants were chosen by cross-validation on the design speakers of CREMA-D and EmoTale.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from affectflow.learn._linalg import NystroemMap, fit_within_speaker_pca
from affectflow.learn._ridge import solve_ridge
from affectflow.learn.continuous.layers import KernelFeatureMap, KernelRegressionHead
from affectflow.learn.layers import KernelLayers, compute_rbf_kernel, scale_columns, split_columns

MAX_LANDMARKS, EXTRA_LANDMARKS = 600, 100  # The count is the PCA's rows plus the second, capped.
LANDMARK_RANK = 64  # The maximum number of principal components in each block of columns.
LINEAR_TERM_SCALE = 0.1  # The deviation along the linear term, relative to the first component's.
RKHS_PENALTY, JITTER = 0.1, 1e-6  # Both are relative to the kernel's diagonal.


def distil_kernel_layers(
    teacher: KernelLayers,
    speakers: np.ndarray,
    view_sizes: np.ndarray,
    stack_landmark_count: int,
    rng: np.random.Generator,
) -> KernelLayers:
    """Approximate `teacher`, whose landmarks are rows of `speakers`, with synthetic landmarks."""
    rows = teacher.landmarks
    # The joint ridge and the direct softmax regression share a kernel.
    *view_weights, joint_weights = teacher.ridge_weights
    stacked_weights = [*view_weights, np.hstack([joint_weights, teacher.direct_weights])]
    expansions = list(zip(stacked_weights, teacher.column_scales, strict=True))
    directions = np.vstack([_compute_linear_term(rows, *expansion) for expansion in expansions])
    views = zip(split_columns(rows, view_sizes), split_columns(directions, view_sizes), strict=True)
    landmarks = np.hstack([_draw_landmarks(view, speakers, terms, rng) for view, terms in views])
    *view_weights, joint_weights = (
        _distil_weights(scale_columns(rows, scales), weights, scale_columns(landmarks, scales))
        for weights, scales in expansions
    )
    joint_weights, direct_weights = np.hsplit(joint_weights, 2)

    # The stack's landmarks are single rows' ridge outputs. A Gaussian fitted to them replaces them.
    outputs = teacher.stack_landmarks
    mixing = rng.standard_normal((stack_landmark_count, len(outputs))) / np.sqrt(len(outputs))
    stack_landmarks = outputs.mean(axis=0) + mixing @ (outputs - outputs.mean(axis=0))
    return teacher._replace(
        landmarks=landmarks,
        ridge_weights=np.array([*view_weights, joint_weights]),
        direct_weights=direct_weights,
        stack_landmarks=stack_landmarks,
        stack_weights=_distil_weights(outputs, teacher.stack_weights, stack_landmarks),
    )


def distil_regression_head(
    teacher: KernelRegressionHead,
    feature_map: KernelFeatureMap,
    X: np.ndarray,
    speakers: np.ndarray,
    rng: np.random.Generator,
) -> KernelRegressionHead:
    """Approximate `teacher` with synthetic landmarks. `X` and `speakers` may be unrated rows."""
    widths, blocks = feature_map.widths, []
    points = split_columns(feature_map.transform(X).astype(np.float32), widths)
    for block, rows in zip(points, split_columns(teacher.landmarks, widths), strict=True):
        directions = _compute_linear_term(rows, teacher.weights)
        blocks.append(_draw_landmarks(block, speakers, directions, rng))
    landmarks, kernel = np.hstack(blocks), partial(feature_map.compute_kernel, teacher.amplitudes)
    weights = _distil_weights(teacher.landmarks, teacher.weights, landmarks, kernel)
    return teacher._replace(landmarks=landmarks, weights=weights)


def _compute_linear_term(
    landmarks: np.ndarray, weights: np.ndarray, scales: np.ndarray | float = 1.0
) -> np.ndarray:
    """Return the `(n_outputs, n_features)` directions of a kernel expansion's linear term.

    The expansion is `kernel(scales * x, scales * landmarks) @ weights`. The directions are in the
    coordinates of `landmarks`, and are 0 where `scales` is.
    """
    at_origin = compute_rbf_kernel(np.zeros((1, landmarks.shape[1])), scales * landmarks) - 1
    return (weights.T * at_origin @ landmarks) * (np.asarray(scales) > 0)


def _draw_landmarks(
    points: np.ndarray, speakers: np.ndarray, directions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw Gaussian points in the span of `directions` and `points`' within-speaker PCA."""
    deviations, components = fit_within_speaker_pca(points, speakers, LANDMARK_RANK)
    residuals = directions - directions @ components.T @ components
    _, singular_values, basis = np.linalg.svd(residuals, full_matrices=False)
    basis = basis[singular_values > 1e-4 * np.linalg.norm(directions)]
    top_deviation = deviations[0] if len(deviations) else np.linalg.norm(points.std(axis=0))
    linear_factor = LINEAR_TERM_SCALE * top_deviation * basis
    factor = np.vstack([deviations[:, None] * components, linear_factor])
    count = min(len(points) + EXTRA_LANDMARKS, MAX_LANDMARKS)
    return np.asarray(rng.standard_normal((count, len(factor))) @ factor, np.float32)


def _distil_weights(
    teacher_landmarks: np.ndarray,
    teacher_weights: np.ndarray,
    landmarks: np.ndarray,
    kernel: Callable[[np.ndarray, np.ndarray], np.ndarray] = compute_rbf_kernel,
) -> np.ndarray:
    """Return the weights on `landmarks` of the kernel expansion that is closest to the teacher's.

    They minimise the squared error at `teacher_landmarks` plus the penalised RKHS distance.
    """
    teacher_landmarks, landmarks = teacher_landmarks.astype(float), landmarks.astype(float)
    gram = kernel(landmarks, landmarks)
    amplitude = gram.diagonal().mean()
    nystroem, penalty = NystroemMap.fit(gram, JITTER * amplitude), RKHS_PENALTY * amplitude
    X = nystroem.transform(kernel(teacher_landmarks, landmarks))
    y = kernel(teacher_landmarks, teacher_landmarks) @ teacher_weights + penalty * teacher_weights
    return nystroem.to_kernel_weights(solve_ridge(X.T @ X, X.T @ y, penalty))
