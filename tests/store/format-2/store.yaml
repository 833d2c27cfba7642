zooport_store: 2
chunks: {rule: "even runs along leading axes", max_bytes: 4194304}
codecs: [bytes, {blosc: {cname: zstd, clevel: 1, shuffle: shuffle, blocksize: 1048576}}, crc32c]
