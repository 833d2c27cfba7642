# yaml-language-server: $schema=schema.json
# Store every model as it is, and every other file that is not hidden.
# To keep a folder whole, with its hidden files, add `--bundle .`.
passes: none
verify: "off"
files: "*"
