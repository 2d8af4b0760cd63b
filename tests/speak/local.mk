SCRIPT_TESTS += tests/speak/speak_test.py tests/speak/kokoro_test.py
MODEL_TESTS += tests/speak/piper_test.py tests/speak/kokoro_model_test.py
EXTRA_DIST += tests/support/espeak_library.py tests/support/tiny_voice.py
