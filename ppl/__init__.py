"""A probabilistic programming language that compiles models to fast samplers."""
