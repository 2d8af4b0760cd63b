SCRIPT_TESTS += tests/speak/speak_test.py
MODEL_TESTS += tests/speak/piper_test.py
EXTRA_DIST += tests/support/tiny_voice.py
