"""The paper's zone scheme: an HMM over the vehicles in the zone, its fusers and its policies."""
