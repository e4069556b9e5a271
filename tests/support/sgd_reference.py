"""A reference for the SGD models: sequential updates with finite-difference gradients.

It shares only the samples with the kernels. An update is a pair of the row indices by matrix name
and a loss function of those rows.
"""

import numpy as np

from cofipoints.kernels.aligned_matrix import get_array_view
from cofipoints.models.sgd.shared.history_factors import USER_BATCH_SIZE


def compute_score(user, item):
    return (user[..., :-2] * item[..., :-2]).sum(-1) + user[..., -2] + item[..., -1]


def compute_logistic_loss(x):
    return np.logaddexp(0, -x)


def get_members(sets, s):
    return list(sets["indices"][: sets["sizes"][s], s])


def is_selected(index, fraction):
    return int((index + 1) * fraction) > int(index * fraction)


def compute_fused_score(group, item, fusion):
    group_score = np.mean([compute_score(w, item) for w in group], 0)
    return fusion * group_score + (1 - fusion) * compute_score(group[0], item)


def iterate_pointwise_updates(name, model, block):
    params, samples = model.params, model.sample_buffers[0]
    is_negative = is_selected(block, params.rho)
    uses_groups = name == "cofi-points-u"
    if (
        name == "cofi-points-ui"
        and not is_negative
        and is_selected(block - int(block * params.rho), params.mix)
    ):
        uses_groups, samples = True, model.group_buffers[0]

    def compute_loss(score):
        if name == "mf":
            return (score - (not is_negative)) ** 2 / 2
        return compute_logistic_loss(-score if is_negative else score)

    for s, u in enumerate(samples["users"]):
        sample_weight = (model.train.user_degrees[u] / 20) ** getattr(params, "activity", 0)
        items = get_members(samples["unobserved" if is_negative else "items"], s)
        if model.train.weights is not None and not is_negative:
            history = model.train.select_rows(np.array([u]))
            sample_weight *= history.weights[np.isin(history.items, items)].mean()
        if is_negative and getattr(params, "separately", False):
            for j in items:
                yield (
                    {"U": [u], "V": [j]},
                    lambda U, V: (
                        sample_weight * compute_loss(compute_score(U[0], V[0])) / len(items)
                    ),
                )
        elif uses_groups and not is_negative:
            group = [u, *get_members(samples["group_users"], s)]
            yield (
                {"U": group, "V": items},
                lambda U, V: (
                    sample_weight * compute_loss(compute_fused_score(U, V[0], params.fusion))
                ),
            )
        elif items:
            yield (
                {"U": [u], "V": items},
                lambda U, V: sample_weight * compute_loss(np.mean(compute_score(U[0], V), 0)),
            )


def iterate_pairwise_updates(name, model, block):
    samples, fusion = model.sample_buffers[0], getattr(model.params, "fusion", 0)

    def compute_loss(U, V):
        positive_score = np.mean([compute_fused_score(U, item, fusion) for item in V[:-1]], 0)
        return compute_logistic_loss(positive_score - compute_score(U[0], V[-1]))

    for s, u in enumerate(samples["users"]):
        for j in get_members(samples["unobserved"], s):
            yield (
                {
                    "U": [u, *get_members(samples["group_users"], s)],
                    "V": [*get_members(samples["items"], s), j],
                },
                compute_loss,
            )


def iterate_history_updates(name, model, block):
    buffers, (indptr, items), params = model.batch_buffers[0], model.train.user_items, model.params
    for s, u in enumerate(model.sample_buffers[0]["users"]):
        history = list(items[indptr[u] : indptr[u + 1]])
        has_negative = len(history) < model.train.item_count

        def score_item(U, W, item, target):
            remaining_rows = W[[other != target for other in history]]
            vector = U[0].copy()
            vector[..., :-2] += (
                remaining_rows.sum(0)[..., :-2] / max(len(remaining_rows), 1) ** params.exponent
            )
            return compute_score(vector, item)

        if name == "svdpp":
            positive_count = sum(
                not is_selected(block * USER_BATCH_SIZE + k, params.rho)
                for k in range(USER_BATCH_SIZE)
            )
            targets = [
                *buffers.positives[:positive_count, s],
                *buffers.negatives[: (USER_BATCH_SIZE - positive_count) * has_negative, s],
            ]
            for x in targets:
                yield (
                    {"U": [u], "V": [x], "W": history},
                    lambda U, V, W: (score_item(U, W, V[0], x) - (x in history)) ** 2 / 2,
                )
        for i, j in zip(buffers.positives[:, s], buffers.negatives[:, s], strict=True):
            if name == "fism-auc" and has_negative:
                yield (
                    {"U": [u], "V": [i, j], "W": history},
                    lambda U, V, W: (
                        (1 - score_item(U, W, V[0], i) + score_item(U, W, V[1], j)) ** 2 / 2
                    ),
                )
        if name == "svdpp" or has_negative:
            yield {"W": history}, None  # W is regularized once for each user batch


UPDATE_GENERATORS = {
    **dict.fromkeys(
        ["mf", "logistic-mf", "cofi-points-i", "cofi-points-u", "cofi-points-ui"],
        iterate_pointwise_updates,
    ),
    **dict.fromkeys(["bpr", "cofiset", "gbpr"], iterate_pairwise_updates),
    **dict.fromkeys(["svdpp", "fism-auc"], iterate_history_updates),
}


def get_matrices(model):
    matrices = {"U": model.matrices.U, "V": model.matrices.V} | (
        {"W": model.W} if hasattr(model, "W") else {}
    )
    return {name: get_array_view(matrix) for name, matrix in matrices.items()}


def compute_finite_differences(loss, rows):
    """Return the gradient of the rows of each matrix, by vectorized central differences."""
    stacked = np.concatenate(list(rows.values()))
    perturbations = 1e-6 * np.eye(stacked.size).reshape(-1, *stacked.shape).swapaxes(0, 1)
    split_indices = np.cumsum([len(matrix_rows) for matrix_rows in rows.values()])[:-1]
    forward_loss, backward_loss = (
        loss(*np.split(stacked[:, None] + sign * perturbations, split_indices)) for sign in (1, -1)
    )
    return np.split(((forward_loss - backward_loss) / 2e-6).reshape(stacked.shape), split_indices)


def apply_reference_block(name, model, block, matrices):
    """Apply the updates of the block that `model` has just sampled to `matrices`."""
    params, width = model.params, matrices["U"].shape[1]
    factor_mask = [1] * (width - 2)
    has_user_bias = UPDATE_GENERATORS[name] is iterate_pointwise_updates or name == "svdpp"
    trainable_masks = {
        "U": np.array([*factor_mask, has_user_bias, 0]) * (name != "fism-auc"),
        "V": np.array([*factor_mask, 0, 1]),
        "W": np.array([*factor_mask, 0, 0]),
    }
    regularization = {
        "U": [params.alpha_u] * (width - 2) + [params.beta_u] * 2,
        "V": [params.alpha_v] * (width - 2) + [params.beta_v] * 2,
    }
    for row_indices, loss in UPDATE_GENERATORS[name](name, model, block):
        rows = {key: matrices[key][indices] for key, indices in row_indices.items()}
        gradients = compute_finite_differences(loss, rows) if loss else [params.alpha_v * rows["W"]]
        for (key, indices), gradient in zip(row_indices.items(), gradients, strict=True):
            penalty = np.multiply(regularization.get(key, 0), rows[key])
            matrices[key][indices] -= (
                params.learning_rate * trainable_masks[key] * (gradient + penalty)
            )
