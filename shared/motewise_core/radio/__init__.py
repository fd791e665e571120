"""The radio link between nodes and their head. It carries records, and does not interpret them."""
