EXTRA_DIST += tests/speed/beside_llama.py
