"""The objects that Python users hold: models, fits and simulations."""
