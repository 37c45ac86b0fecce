"""Matrix factorisations that the estimators share: SVD, PCA, whitening, CCA and Nystroem maps."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from sklearn.utils.extmath import randomized_svd

from affectflow.learn._preprocessing import centre_within_speakers

ROWS_PER_COMPONENT = 16  # Keeps a stored basis from spanning a training row.
MAX_LEVERAGE = 0.5  # The largest fraction of a direction's variance that one row may contribute.


def compute_cholesky(gram: np.ndarray, penalty: np.ndarray | float) -> np.ndarray:
    """Return the lower Cholesky factor of the symmetric `gram` plus `penalty` on its diagonal."""
    # The transpose is the same matrix in Fortran order, which LAPACK takes without another copy.
    penalised = gram.copy().T
    penalised[np.diag_indices(len(gram))] += penalty
    return cholesky(penalised, lower=True, overwrite_a=True, check_finite=False)


def compute_truncated_svd(
    matrix: np.ndarray, max_rank: int, iteration_count: int = 2
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `U`, the singular values and `V.T` of a seeded randomised SVD."""
    rank = min(max_rank, *matrix.shape)
    return tuple(randomized_svd(matrix, rank, n_iter=iteration_count, random_state=0))


def fit_within_speaker_pca(
    points: np.ndarray,
    speakers: np.ndarray,
    max_rank: int,
    rows_per_component: int = ROWS_PER_COMPONENT,
) -> tuple[np.ndarray, np.ndarray]:
    """Return standard deviations `(rank,)` and orthonormal components `(rank, n_features)`.

    Every stored basis comes from here, since these components span no speaker's mean and no row.
    Rows with a leverage above `MAX_LEVERAGE` are excluded and the PCA is refitted, since an outlier
    would otherwise become a component. The rank is 0 for fewer than `rows_per_component` rows.
    """
    while rank := min(max_rank, len(points) // rows_per_component, points.shape[1]):
        deviations = centre_within_speakers(points, speakers)
        scores, singular_values, components = compute_truncated_svd(deviations, rank)
        nonzero_mask = singular_values > 1e-3 * singular_values[0]
        leverage = (scores[:, nonzero_mask] ** 2).sum(axis=1)
        if leverage.max() <= MAX_LEVERAGE:
            return singular_values[nonzero_mask] / len(points) ** 0.5, components[nonzero_mask]
        inlier_mask = leverage < 0.8 * MAX_LEVERAGE  # The margin limits the number of refits.
        points, speakers = points[inlier_mask], speakers[inlier_mask]
    return np.zeros(0, points.dtype), points[:0]


def fit_multiview_cca(
    views: list[np.ndarray],
    whiteners: list[np.ndarray],
    max_rank: int | None = None,
    speakers: np.ndarray | None = None,
) -> np.ndarray:
    """Return the `(n_features, rank)` projection of multi-view CCA on centred `views`.

    Each canonical direction is scaled by its squared correlation, or by 0 if that is negative.
    `max_rank` keeps the strongest directions, and None those with a positive correlation. With
    `speakers`, only within-speaker covariance counts. A single view yields its whitened PCA.
    """
    whitened = np.hstack([view @ matrix for view, matrix in zip(views, whiteners, strict=True)])
    if speakers is not None:
        whitened = centre_within_speakers(whitened, speakers)
    covariance = whitened.T @ whitened / len(whitened)
    if len(views) > 1:
        view_ids = np.repeat(range(len(views)), [matrix.shape[1] for matrix in whiteners])
        covariance *= view_ids[:, None] != view_ids
    correlations, directions = np.linalg.eigh(covariance)
    selected = correlations > 0 if max_rank is None else slice(-max_rank, None)
    scaled_directions = directions[:, selected] * correlations[selected].clip(0) ** 2
    return block_diag(*whiteners) @ scaled_directions


class NystroemMap(NamedTuple):
    """Explicit features whose dot products approximate a kernel (Williams and Seeger 2001)."""

    factor: np.ndarray

    @classmethod
    def fit(cls, landmark_kernel: np.ndarray, jitter: float) -> Self:
        """`jitter` keeps the landmarks' kernel matrix invertible where two of them coincide."""
        return cls(compute_cholesky(landmark_kernel.astype(np.float64, copy=False), jitter))

    def transform(self, kernel_matrix: np.ndarray) -> np.ndarray:
        """Map `(n_samples, n_landmarks)` kernel values to features of the same shape and dtype."""
        factor = self.factor.astype(kernel_matrix.dtype, copy=False)
        return solve_triangular(factor, kernel_matrix.T, lower=True).T

    def to_kernel_weights(self, weights: np.ndarray) -> np.ndarray:
        """Convert weights on the features to equivalent weights on the kernel values."""
        return solve_triangular(self.factor, weights, trans="T", lower=True)
