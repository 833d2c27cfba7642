# yaml-language-server: $schema=schema.json
# Store every model as it is, and every other file, except hidden ones such as .gitattributes.
# To keep those too, add `--bundle .`, which stores the whole source as one entry.
passes: none
verify: "off"
files: "*"
