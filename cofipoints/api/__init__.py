"""The functions that `cofipoints` exports and that the command line calls."""
