"""The head's journal, and its serial link to a host. They carry records, and do not interpret them."""
