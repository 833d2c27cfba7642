zooport: 1
checksum: "d9252d5ca17bb2f7f6e86398900caa0b85a155720395c15f3d589a27a652b703"
format: bundle
nodes_before: 0
nodes: 0
source_bytes: 1175
tensor_bytes: 1100
stored_bytes: 1557
side_files: [repo/a.safetensors]
verification: {outcome: "off"}
source_files:
  "sim://zoo/repo/a.safetensors": blake3:4812c496bb69f1d79449e6ad7dfd3e3dd21f3fe07a5ce89f50eb94cb379796f5
settings: {label: {owner: search}, passes: none, verify: "off"}
labels: {owner: search}
source: "sim://zoo/repo"
source_digest: "25b682a6a25f10e9637b2e55de7b3340b9dd9a83bfba82a4d790e35dfdfc904a"
settings_digest: d368d813f329e055c296265d6848ed49f9b5ab038c691f88228524e1e14eb17d
converted_digest: "1462ab14ad4f7f513f3abc6bfb154ab400e4d992a85be49c13d942d336be9835"
converter: "0.2.0"
run: "20231114T221529.066812Z-convert-101770"
time: "2023-11-14T22:15:29Z"
members:
  a.safetensors:
    format: safetensors
    source_bytes: 1175
    tensor_bytes: 1100
    stored_bytes: 1404
    verification: {outcome: "off"}
    source_files:
      "sim://zoo/repo/a.safetensors": blake3:4812c496bb69f1d79449e6ad7dfd3e3dd21f3fe07a5ce89f50eb94cb379796f5
    settings: {label: {owner: search}, passes: none, verify: "off"}
    labels: {owner: search}
    source: "sim://zoo/repo/a.safetensors"
    source_digest: blake3:4812c496bb69f1d79449e6ad7dfd3e3dd21f3fe07a5ce89f50eb94cb379796f5
    settings_digest: "5ed6bae3db514cd8bf073d59b4f7e471bd43810fcea0decda9f487e49a9749aa"
    converted_digest: "7d120fc1371fe2a91f1546e3044dc65c9011cffb3681b03352857039fa537c84"
    converter: "0.2.0"
    run: "20231114T221529.066812Z-convert-101770"
    time: "2023-11-14T22:15:29Z"
    graph_digest: "7d120fc1371fe2a91f1546e3044dc65c9011cffb3681b03352857039fa537c84"
graph_digest: "1462ab14ad4f7f513f3abc6bfb154ab400e4d992a85be49c13d942d336be9835"
net:
  format: bundle
  extras:
    members: {a.safetensors: {format: safetensors, graphs: 1, extras: {}}}
    executables: []
    empty_folders: []
  graphs:
  - id: bundle
    outputs: []
  - id: graph
    name: ""
    extras: {spelling: {layout: spaced, ending: ""}}
    values:
    - {id: t0, const: {$tensor: {dtype: uint8, shape: [1100], array: "89b9f8c38ab3d5fedcdbc92148fe9244f5a3da01378013878f84694168c7f135"}}}
    outputs: []
