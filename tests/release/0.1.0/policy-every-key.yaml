version: 1
prefer:
  - platform: amd-app
    min_driver: 9999
  - platform: rusticl
    device: "*580*"
    min_driver: 23.1
    reason: the quiet one
  - auto
  - cpu
avoid:
  - platform: clover
    reason: hangs my desktop
fallback: fail
memory_limit: 6GiB
cpu_ops: [gather, norm, matmul, add, multiply, activate, cast, rope, store, attention, route, mix,
  gemm, conv, pool, map, concat, pad, take, scatter, reduce, softmax, scan, random,
  project, gated, rope_store, qkv]
env:
  RUSTICL_ENABLE: radeonsi
