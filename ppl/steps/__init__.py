"""One file for each kind of update: when it applies, and the code that it emits."""
