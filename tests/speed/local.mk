check_PROGRAMS += tests/speed/dense-speed
EXTRA_DIST += tests/speed/beside_faster_whisper.py
EXTRA_DIST += tests/speed/beside_llama.py
EXTRA_DIST += tests/speed/beside_onnxruntime.py
EXTRA_DIST += tests/speed/speculation.py tests/speed/streams.py
EXTRA_DIST += tests/speed/whisper_in_transformers.py
check_PROGRAMS += tests/speed/kernel-speed
EXTRA_DIST += tests/speed/device.h
