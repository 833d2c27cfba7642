"""Making up inputs for a model of any format, from its ports and from how it uses them."""
