"""All that reads a fitted tree: leaves, evidence, boxes and the walks."""
