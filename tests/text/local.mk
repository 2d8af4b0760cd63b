UNIT_TESTS += \
	tests/text/sampler-test \
	tests/text/stream-test \
	tests/text/template-test \
	tests/text/tokenizer-test

check_PROGRAMS += tests/text/grammar_tool
SCRIPT_TESTS += tests/text/grammar_test.py

MODEL_TESTS += tests/text/real_tokenizers_test.py

check_PROGRAMS += tests/text/tokenizer_tool
MODEL_TESTS += tests/text/pieces_test.py

UNIT_TESTS += tests/text/turn-test
MODEL_TESTS += tests/text/real_templates_test.py
EXTRA_DIST += tests/text/replies.json

TEXT_FIXTURES = tests/text/fixtures.c tests/text/fixtures.h
tests_text_sampler_test_SOURCES = tests/text/sampler-test.c $(TEXT_FIXTURES)
tests_text_stream_test_SOURCES = tests/text/stream-test.c $(TEXT_FIXTURES)
tests_text_template_test_SOURCES = tests/text/template-test.c $(TEXT_FIXTURES)
tests_text_turn_test_SOURCES = tests/text/turn-test.c $(TEXT_FIXTURES)
tests_text_tokenizer_test_SOURCES = tests/text/tokenizer-test.c $(TEXT_FIXTURES)

EXTRA_DIST += \
	tests/text/go_reference.json \
	tests/text/make_go_reference.py \
	tests/text/make_templates.py \
	tests/text/make_tokenizers.py \
	tests/text/reference_file.py \
	tests/text/seeded_strings.py \
	tests/text/templates.json \
	tests/text/templates/brackets-tools.jinja \
	tests/text/templates/exchange.gotmpl \
	tests/text/templates/open.gotmpl \
	tests/text/templates/tools.gotmpl \
	tests/text/templates/turns.gotmpl \
	tests/text/templates/headers-tools.jinja \
	tests/text/templates/no-system.jinja \
	tests/text/templates/snippets.txt \
	tests/text/templates/tagged-tools.jinja \
	tests/text/tokenizers.json
