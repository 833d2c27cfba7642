"""`--quantize`: integer arithmetic, chosen for each layer within an error budget.

Start reading at `quantizer.py`. `docs/quantization.md` describes the methods.
"""
