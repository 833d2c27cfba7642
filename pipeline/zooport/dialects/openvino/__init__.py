"""The knowledge of OpenVINO IR that passes, migrations, translators and verifiers share."""
