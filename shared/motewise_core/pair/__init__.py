"""Two microphones along a road. The delay between them draws an S-curve, or sweep, as each vehicle passes."""
