"""From rows to a codebook: starts, schedules, update rules and the epoch loop."""
