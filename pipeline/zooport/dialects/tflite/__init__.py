"""The knowledge of TFLite that passes, migrations, translators and verifiers share."""
