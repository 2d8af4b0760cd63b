# The fuzzer needs clang, and run.sh builds it. The same targets are replayed by any compiler.
fuzz_targets = tests/fuzz/targets.c tests/fuzz/targets.h tests/fuzz/files.c tests/fuzz/language.c \
	tests/fuzz/settings.c
fuzz_wrappers = -Wl,--wrap=file_map,--wrap=file_unmap,--wrap=file_release_pages

check_PROGRAMS += tests/fuzz/replay
tests_fuzz_replay_SOURCES = tests/fuzz/replay.c $(fuzz_targets)
tests_fuzz_replay_LDFLAGS = $(fuzz_wrappers)

EXTRA_PROGRAMS = tests/fuzz/fuzzer
tests_fuzz_fuzzer_SOURCES = tests/fuzz/fuzzer.c $(fuzz_targets)
tests_fuzz_fuzzer_LDFLAGS = $(fuzz_wrappers) -fsanitize=fuzzer

EXTRA_DIST += tests/fuzz/run.sh tests/fuzz/seeds.py
