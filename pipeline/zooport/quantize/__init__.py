"""`--quantize`: integer arithmetic, chosen for each layer within an error budget.

`quantizer.py` tells the whole story, and `docs/quantization.md` describes the methods.
"""
