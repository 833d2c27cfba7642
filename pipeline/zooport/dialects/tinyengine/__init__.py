"""The knowledge of TinyEngine that passes, migrations, translators and verifiers share."""
