EXTRA_DIST += tests/speed/beside_llama.py
check_PROGRAMS += tests/speed/dense-speed
EXTRA_DIST += tests/speed/beside_onnxruntime.py
EXTRA_DIST += tests/speed/beside_faster_whisper.py
