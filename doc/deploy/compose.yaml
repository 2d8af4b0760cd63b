# Speech to text and text to speech for Home Assistant, on an AMD card. In this folder:
#
#     RENDER_GID=$(stat -c %g /dev/dri/renderD128) docker compose up -d
#
# Then add the Wyoming Protocol integration, with this machine's address and port 10300.
services:
  clinfer:
    build:
      context: ../..
      dockerfile: doc/deploy/Containerfile
    command: >-
      serve --whisper base --language en --beam-size 1 --voice en_US-ljspeech-medium
      --no-http --uri tcp://0.0.0.0:10300
    # Wyoming has no authentication: publish it only on a network that you trust.
    ports: ["10300:10300"]
    devices: ["/dev/dri:/dev/dri"]
    group_add: ["${RENDER_GID:?set it to the number of the group that owns /dev/dri/renderD128}"]
    volumes: ["data:/data"]
    init: true
    stop_grace_period: 1m
    restart: unless-stopped

volumes:
  data:
