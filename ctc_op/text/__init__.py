"""The paths that earlier releases' pickles name."""
