"""Many runs from one config: the grid of jobs, their tuning, and their scheduling."""
