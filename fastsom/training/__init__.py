"""From rows to a codebook: initialization, schedules, the update rules, and `loop.train`."""
