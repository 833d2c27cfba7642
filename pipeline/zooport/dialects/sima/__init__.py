"""The knowledge of SiMa that passes, migrations, translators and verifiers share."""
