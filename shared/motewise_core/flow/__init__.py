"""Water use: a flow-meter node that splits the flow into uses and names them."""
