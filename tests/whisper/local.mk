UNIT_TESTS += tests/whisper/decoding-test
check_PROGRAMS += tests/whisper/listen
SCRIPT_TESTS += tests/whisper/seeded_test.py
MODEL_TESTS += tests/whisper/real_test.py
EXTRA_DIST += tests/whisper/tiny_whisper.py tests/whisper/whisper_case.py
EXTRA_DIST += tests/whisper/make_reference.py tests/whisper/reference.json
