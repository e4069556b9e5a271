"""The network of NeuMF and NeuPR: a GMF branch and an MLP branch with a shared output unit.

The input slots hold a user and one or two items; the second item is negated. The MLP processes a
tile of TILE_SIZE inputs at once: `activations` has a row for each unit and a lane for each input.
The GMF (generalized matrix factorization) branch has no units: callers add it to the logit.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint64

from cofipoints.kernels.aligned_matrix import LANES, AlignedMatrix, create_aligned_matrix
from cofipoints.kernels.float_math import ONE, ZERO, compute_sigmoid
from cofipoints.kernels.jit import inline_kernel
from cofipoints.kernels.simd import broadcast_row, compute_dot, load_row, store_row

TILE_SIZE = 64
HIDDEN_SIZES = 32, 16, 8
EMBEDDING_SIZE = 32  # a user or item row is its MLP embedding, then its GMF factors


class Layer(NamedTuple):
    """A layer's row ranges in `Network.activations` and its offset in `Network.dense`."""

    first_input: int
    input_count: int
    first_output: int
    output_count: int
    first_weight: int
    width: int  # weights for each output: MLP inputs, any GMF factors, and the bias

    @property
    def end_weight(self) -> int:
        """The offset of the next layer's weights."""
        return self.first_weight + self.output_count * self.width

    def get_weight_matrix(self, dense: np.ndarray) -> np.ndarray:
        """Return a view of the weights, of shape `(output_count, width)`, with the bias last."""
        return dense[self.first_weight : self.end_weight].reshape(self.output_count, self.width)


def build_layers(item_slot_count: int, factors: int) -> tuple[Layer, ...]:
    """Return the layers. The units are ordered as [MLP input | hidden layers | logit]."""
    layers, first_input, first_weight = [], 0, 0
    input_count = EMBEDDING_SIZE * (1 + item_slot_count)
    for output_count in (*HIDDEN_SIZES, 1):
        gmf_width = factors * item_slot_count if output_count == 1 else 0
        first_output, width = first_input + input_count, input_count + gmf_width + 1
        layers.append(
            Layer(first_input, input_count, first_output, output_count, first_weight, width)
        )
        first_input, input_count, first_weight = first_output, output_count, layers[-1].end_weight
    return tuple(layers)


class Network(NamedTuple):
    """The flat dense weights, and the activations of all units for one tile of inputs."""

    layers: tuple[Layer, ...]
    dense: np.ndarray
    item_slot_count: int  # 1 with ReLU units, 2 with tanh units
    factors: int  # the width of the GMF branch
    activations: AlignedMatrix


def create_network(item_slot_count: int, factors: int, dense: np.ndarray) -> Network:
    """Return a network that shares the weights `dense` and has new activations."""
    layers = build_layers(item_slot_count, factors)
    # Wider vectors are 10% faster but round differently, and training amplifies the difference.
    activations = create_aligned_matrix(layers[-1].first_output + 1, TILE_SIZE, LANES)
    return Network(layers, dense, item_slot_count, factors, activations)


@inline_kernel
def get_gmf_weight_slice(network: Network, slot: int) -> slice:
    """Return the slice of `network.dense` with the GMF output weights of item slot `slot`."""
    start = network.layers[-1].first_weight + HIDDEN_SIZES[-1] + slot * network.factors
    return slice(start, start + network.factors)


@inline_kernel
def get_logit(network: Network, lane: int) -> float32:
    """Return the output for input `lane` of the tile, before the sigmoid."""
    return network.activations[network.layers[-1].first_output].elements[lane]


@inline_kernel
def apply_activation(network: Network, layer: Layer) -> None:
    """Apply ReLU or tanh to a layer's outputs."""
    for unit in range(layer.first_output, layer.first_output + layer.output_count):
        values = network.activations[unit].elements
        if network.item_slot_count == 1:
            for b in range(TILE_SIZE):
                values[b] = max(values[b], ZERO)
        else:
            for b in range(TILE_SIZE):
                values[b] = float32(2) * compute_sigmoid(float32(2) * values[b]) - ONE


@inline_kernel
def run_forward_pass(network: Network, first_layer: int) -> None:
    """Compute the activations of layer `first_layer` and of all later layers."""
    activations = network.activations
    for layer_index in range(first_layer, len(network.layers)):
        layer = network.layers[layer_index]
        for output in range(layer.output_count):
            weights = network.dense[layer.first_weight + output * layer.width :]
            bias = weights[layer.width - 1]
            total = broadcast_row(activations, bias, bias, bias)
            for k in range(layer.input_count):
                total += weights[k] * load_row(activations, layer.first_input + k)
            store_row(activations, layer.first_output + output, total)
        if layer_index < len(network.layers) - 1:
            apply_activation(network, layer)


@inline_kernel
def run_backward_pass(
    network: Network, unit_gradients: AlignedMatrix, gradient: np.ndarray
) -> None:
    """Backpropagate from the logit row of `unit_gradients`, and add to the dense `gradient`."""
    activations, ones = network.activations, broadcast_row(unit_gradients, ONE, ONE, ONE)
    for layer_index in range(len(network.layers) - 1, -1, -1):
        layer = network.layers[layer_index]
        for output in range(layer.output_count):
            unit = layer.first_output + output
            if layer_index < len(network.layers) - 1:
                values, lane_gradients = activations[unit].elements, unit_gradients[unit].elements
                for b in range(TILE_SIZE):
                    value = values[b]
                    relu_derivative = ONE if value > 0 else ZERO
                    lane_gradients[b] *= (
                        relu_derivative if network.item_slot_count == 1 else ONE - value * value
                    )
            unit_gradient = load_row(unit_gradients, unit)
            row = gradient[layer.first_weight + output * layer.width :]
            for k in range(layer.input_count):
                row[k] += compute_dot(unit_gradient, load_row(activations, layer.first_input + k))
            row[layer.width - 1] += compute_dot(unit_gradient, ones)
        for k in range(layer.input_count):
            total = broadcast_row(unit_gradients, ZERO, ZERO, ZERO)
            for output in range(layer.output_count):
                weight = network.dense[uint64(layer.first_weight + output * layer.width + k)]
                total += weight * load_row(unit_gradients, layer.first_output + output)
            store_row(unit_gradients, layer.first_input + k, total)
