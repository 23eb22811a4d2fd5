"""The parts of `ppl.symbolic.cycles`: Brook's lemma in general, and matrices for Gaussian cycles."""
