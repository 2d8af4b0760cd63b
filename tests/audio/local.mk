check_PROGRAMS += tests/audio/dump
tests_audio_dump_LDADD = lib/io/libio.la lib/libcore.la

AUDIO_TESTS = tests/audio/signal_test.py tests/audio/reader_test.py tests/audio/formats_test.py
SCRIPT_TESTS += $(AUDIO_TESTS)
MODEL_TESTS += tests/audio/speech_test.py
EXTRA_DIST += tests/audio/audio_case.py tests/audio/recordings.py tests/audio/whisper_formats.py \
	tests/audio/make_reference.py tests/audio/reference.json
EXTRA_DIST += tests/audio/train_voice.py tests/audio/voice_corpus.py

UNIT_TESTS += tests/audio/transcript-test
tests_audio_transcript_test_SOURCES = tests/audio/transcript-test.c cli/support/transcript.c cli/support/json.c \
	cli/support/progress.c cli/support/report.c cli/support/terminal.c cli/support/subtitles.c \
	cli/support/line_breaks.c
UNIT_TESTS += tests/audio/subtitles-test
tests_audio_subtitles_test_SOURCES = tests/audio/subtitles-test.c cli/support/subtitles.c cli/support/line_breaks.c
