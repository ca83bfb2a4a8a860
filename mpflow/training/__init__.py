"""The training loop that trainers share."""
