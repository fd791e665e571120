"""The product's one small network: train it in floating point, then quantise it for the core's kernel.

network = train_network(inputs, labels, hidden=(24,), validation=(held_inputs, held_labels))
quantise(network, model, "node.detector.", inputs)
outputs_q8 = run_quantised(model, "node.detector.", inputs)
"""

from motewise.network.floating import FloatNetwork
from motewise.network.integer import quantise, run_quantised
from motewise.network.search import Search, free_search
from motewise.network.training import train_network

__all__ = ["FloatNetwork", "Search", "free_search", "quantise", "run_quantised", "train_network"]
