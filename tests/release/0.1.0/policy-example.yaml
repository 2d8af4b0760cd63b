# An example policy for clinfer. Copy it to ~/.config/clinfer/policy.yaml, and see what it does
# with `clinfer devices`. Every key is optional. Indent with spaces.
version: 1

# The first entry with a working device wins. With none, `fallback` decides.
prefer:
  - platform: amd-app # also rusticl, clover, nvidia, intel, pocl, or part of a name
    device: "gfx103*" # a glob, part of the device's or board's name, or a PCI address
  - platform: rusticl
    min_driver: 23.1 # the first Mesa that runs AMD cards
  - auto # any other GPU, in the built-in order; `cpu` is an entry too

# Never chosen or compiled for, unless a flag or a variable names it.
avoid:
  - platform: clover
    reason: hangs my desktop

# What a fault leads to: cpu, or fail (exit status 3).
fallback: cpu

# The most that a model may take on each device.
#memory_limit: 6GiB

# Ops to keep off the device.
#cpu_ops: [attention]

# OpenCL drivers' own variables. The real environment wins.
#env:
#  RUSTICL_ENABLE: radeonsi
