"""Evidence about a script for whoever publishes it. Only what is known to read counts as reading."""
