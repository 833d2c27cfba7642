"""The knowledge of TOSA that passes, migrations, translators and verifiers share."""
