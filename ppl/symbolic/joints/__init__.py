"""The joint of a cycle: by Brook's lemma in general, and by matrices where it is Gaussian."""
