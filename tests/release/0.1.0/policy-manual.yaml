version: 1
prefer:
  - platform: amd-app
    device: "gfx103*"
  - platform: rusticl
    min_driver: 23.1
avoid:
  - platform: clover
    reason: hangs my desktop
