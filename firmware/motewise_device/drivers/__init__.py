"""The hardware, behind the small interfaces that the programs use."""
