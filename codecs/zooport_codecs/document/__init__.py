"""The YAML graph document. `docs/store-format.md` is its specification."""
