"""What is behind `hero_flwr.flower`."""
