"""What passes, migrations, translators and verifiers all know of TinyEngine."""
