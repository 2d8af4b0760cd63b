UNIT_TESTS += tests/speakers/speakers-test
SCRIPT_TESTS += tests/speakers/labels_test.py
MODEL_TESTS += tests/speakers/real_test.py
EXTRA_DIST += tests/speakers/make_fbank.py tests/speakers/fbank.inc tests/speakers/tone_models.py
