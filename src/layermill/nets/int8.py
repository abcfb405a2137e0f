"""A graph's convolutions in 8-bit integers, which suitable CPUs run two to three times as fast.

Weights are signed, with one step for each output channel. Activations are unsigned, with one step for each
tensor, set by its range on sample inputs. Each tensor that passes between convolutions is quantised and at
once dequantised, a pattern that onnxruntime fuses into integer operators.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from layermill.nets.onnx_graph import Graph, Node

#: These only move values about, so their output keeps the step of their input.
_MOVING = ("MaxPool", "Resize", "Pad")
_JOINING = ("Add", "Concat")

#: The least and the greatest value of each tensor, by its name.
Ranges = Mapping[str, tuple[float, float]]


def _integer_nodes(graph: Graph) -> list[Node]:
    """List the convolutions, and the operators between them that can work on integers too."""
    from_convolution: set[str] = set()
    nodes = []
    for node in graph.nodes:
        follows = set(_activations(node)) <= from_convolution
        if node.operator == "Conv" or (follows and node.operator in _MOVING + _JOINING):
            nodes.append(node)
            from_convolution.update(node.outputs)
        elif follows and node.operator == "Relu":
            from_convolution.update(node.outputs)
        elif node.operator == "Concat" and from_convolution.intersection(node.inputs):
            nodes.append(node)
            from_convolution.update(node.outputs)
    return nodes


def _activations(node: Node) -> list[str]:
    return node.inputs if node.operator in _JOINING else node.inputs[:1]


def rounded_tensors(graph: Graph) -> list[str]:
    """Name the tensors that `quantised` rounds, whose ranges it needs."""
    rectified = {node.inputs[0]: node.outputs[0] for node in graph.nodes if node.operator == "Relu"}
    names = []
    for node in _integer_nodes(graph):
        # Rounding after the ReLU spends no levels on negative values.
        names += [*_activations(node), rectified.get(node.outputs[0], node.outputs[0])]
    computed = set(graph.inputs).union(*(node.outputs for node in graph.nodes))
    return [name for name in dict.fromkeys(names) if name in computed]


def quantised(graph: Graph, ranges: Ranges) -> Graph:
    """Return a graph whose convolutions run in integers, given the ranges of its `rounded_tensors`."""
    ranges = dict(ranges)
    for node in _integer_nodes(graph):
        if node.operator in _MOVING and node.outputs[0] in ranges:
            ranges[node.outputs[0]] = ranges[node.inputs[0]]

    coarse = replace(graph, nodes=[], constants=dict(graph.constants))
    for name in ranges.keys() & graph.inputs.keys():
        _round(coarse, name, *ranges[name])
    for node in graph.nodes:
        inputs = [f"{name}.rounded" if name in ranges else name for name in node.inputs]
        if node.operator == "Conv":
            input_step, _ = _step_and_zero(*ranges[node.inputs[0]])
            inputs[1:] = _rounded_weights(coarse, node.inputs[1], node.inputs[2], input_step)
        coarse.nodes.append(replace(node, inputs=inputs))
        if node.outputs[0] in ranges:
            _round(coarse, node.outputs[0], *ranges[node.outputs[0]])
    return replace(coarse, outputs=[f"{name}.rounded" if name in ranges else name for name in graph.outputs])


def _step_and_zero(least: float, greatest: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the step between levels, and the level that stands for 0."""
    least = min(least, 0)
    step = max(max(greatest, 0) - least, 1e-6) / 255
    return np.array(step, np.float32), np.array(round(-least / step), np.uint8)


def _round(graph: Graph, name: str, least: float, greatest: float) -> None:
    scaling = [graph.constant(each) for each in _step_and_zero(least, greatest)]
    graph.nodes.append(Node("QuantizeLinear", [name, *scaling], [f"{name}.levels"]))
    graph.nodes.append(Node("DequantizeLinear", [f"{name}.levels", *scaling], [f"{name}.rounded"]))


def _rounded_weights(graph: Graph, kernel_name: str, bias_name: str, input_step: np.ndarray) -> list[str]:
    kernel = graph.constants[kernel_name]
    bias = graph.constants[bias_name]
    # A channel whose kernel is all but zero still needs a step at which its bias fits 32 bits.
    least_steps = np.abs(bias) / input_step / 2**30 + 1e-12
    steps = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)) / 127, least_steps)
    kernel_levels = np.rint(kernel / steps[:, None, None, None]).astype(np.int8)
    bias_levels = np.rint(bias / (steps * input_step)).astype(np.int32)
    return [_from_levels(graph, kernel_levels, steps), _from_levels(graph, bias_levels, steps * input_step)]


def _from_levels(graph: Graph, levels: np.ndarray, steps: np.ndarray) -> str:
    inputs = [graph.constant(each) for each in (levels, steps, np.zeros(len(steps), levels.dtype))]
    graph.nodes.append(Node("DequantizeLinear", inputs, [f"{inputs[0]}.rounded"], {"axis": 0}))
    return f"{inputs[0]}.rounded"
