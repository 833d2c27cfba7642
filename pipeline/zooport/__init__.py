"""Convert, optimise and migrate a zoo of neural nets."""
