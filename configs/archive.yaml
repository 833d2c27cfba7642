# yaml-language-server: $schema=schema.json
# Keep everything exactly as it is, or push a local store to a bucket unchanged.
passes: none
verify: "off"
files: "*"
