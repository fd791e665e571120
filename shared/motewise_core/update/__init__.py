"""A node's side of `motewise update`. None of it is loaded while no update is on. See docs/update.md."""
