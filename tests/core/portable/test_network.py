from array import array

from motewise_core.model import Model
from motewise_core.network import BIAS_ZERO, LINEAR, RELU, Network


def layer(activation, weights, biases):
    """Up to four units with up to four inputs each, laid out as the module's docstring says."""
    words = [len(biases), activation, 100]
    for source in range(4):
        words += [row[source] + 100 if source < len(row) else 0 for row in weights + [[]] * (4 - len(biases))]
    for bias in biases + [0] * (4 - len(biases)):
        words += [(bias + BIAS_ZERO) >> 15, (bias + BIAS_ZERO) & 32767, 0]
    return words


def difference_network():
    """Outputs |a - b| - 50 and a - b, for a and b in -1000..1000."""
    words = [2, 2, 0] + [31768, 2000, 1, 0] * 2
    words += layer(RELU, [[1, -1], [-1, 1]], [0, 0]) + layer(LINEAR, [[1, 1], [1, -1]], [-50, 0])
    model = Model("test", {})
    model.add("x.layers", "h", [len(words)], array("h", words))
    model.add("x.sizes", "h", [3], array("h", [2, 2, 2]))
    return Network(model, "x.")


def test_signed_inputs_outputs_and_costs():
    network, costs_q8 = difference_network(), array("i", [0, 0])
    for a, b in ((-7, 300), (5, -5), (-9, -2), (0, 0), (-1000, 1000)):
        network.inputs[0], network.inputs[1] = a, b
        outputs = [abs(a - b) - 50, a - b]
        assert network.run_costs(costs_q8) == outputs.index(max(outputs))
        assert list(network.outputs_q8) == outputs
        assert list(costs_q8) == [max(outputs) - output for output in outputs]


def test_inputs_saturate():
    network = difference_network()
    network.inputs[0], network.inputs[1] = 32767, -32768
    network.run()
    assert list(network.outputs_q8) == [1950, 2000]
