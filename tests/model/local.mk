UNIT_TESTS += tests/model/decoder-test
EXTRA_tests_model_decoder_test_DEPENDENCIES = tests/model/tiny.gguf tests/model/qwen35.gguf
UNIT_TESTS += tests/model/cache-test
EXTRA_tests_model_cache_test_DEPENDENCIES = tests/model/tiny.gguf
EXTRA_DIST += tests/model/decoder_rig.h
CLEANFILES += tests/model/tiny.gguf
tests/model/tiny.gguf: tests/support/tiny_model.py tests/support/model_files.py
	$(AM_V_GEN)$(MKDIR_P) tests/model && \
	python3 -B $(srcdir)/tests/support/tiny_model.py --context 8192 $@

check_PROGRAMS += tests/model/logits
SCRIPT_TESTS += tests/model/architectures.py tests/model/refusals.py tests/model/declarations.py
MODEL_TESTS += tests/model/real_models.py tests/model/perplexity.py
EXTRA_DIST += tests/model/families.py tests/model/logits_case.py tests/model/llama_tools.py
EXTRA_DIST += tests/model/make_family_reference.py tests/model/family_reference.json
EXTRA_DIST += tests/model/make_real_reference.py tests/model/real_reference.json
EXTRA_DIST += tests/model/passage.txt
SCRIPT_TESTS += tests/model/recorded_architectures.py tests/model/ollama_blobs.py
EXTRA_DIST += tests/model/recorded_families.py tests/model/make_recorded_reference.py
EXTRA_DIST += tests/model/recorded_reference.json

RECURRENT_MODELS = tests/model/qwen35.gguf tests/model/lfm2.gguf tests/model/nemotron-h.gguf
RECURRENT_MODELS += tests/model/qwen35.q4_0.gguf tests/model/lfm2.q4_0.gguf
RECURRENT_MODELS += tests/model/nemotron-h.q4_0.gguf
UNIT_TESTS += tests/model/recurrent-test
EXTRA_tests_model_recurrent_test_DEPENDENCIES = $(RECURRENT_MODELS)
SCRIPT_TESTS += tests/model/recurrent_families.py
CLEANFILES += $(RECURRENT_MODELS)
$(RECURRENT_MODELS): tests/model/recorded_families.py tests/model/recorded_reference.json
	$(AM_V_GEN)$(MKDIR_P) tests/model && \
	PYTHONPATH=$(srcdir)/tests/support python3 -B $(srcdir)/tests/model/recorded_families.py $@

PICTURE_MODELS = tests/model/pictures/qwen3vl.gguf tests/model/pictures/qwen35.gguf
PICTURE_MODELS += tests/model/pictures/gemma3.gguf
check_PROGRAMS += tests/model/picture-logits
UNIT_TESTS += tests/model/pictures-test
EXTRA_tests_model_pictures_test_DEPENDENCIES = $(PICTURE_MODELS)
SCRIPT_TESTS += tests/model/pictures_test.py
EXTRA_DIST += tests/model/picture_families.py tests/model/make_picture_reference.py
EXTRA_DIST += tests/model/picture_reference.json
CLEANFILES += tests/model/pictures/*.gguf
$(PICTURE_MODELS): tests/model/picture_families.py tests/model/picture_reference.json
	$(AM_V_GEN)$(MKDIR_P) tests/model/pictures && \
	PYTHONPATH=$(srcdir)/tests/support python3 -B $(srcdir)/tests/model/picture_families.py $@

check_PROGRAMS += tests/model/repacked
SCRIPT_TESTS += tests/model/packed_test.py
EXTRA_DIST += tests/model/packed.py tests/model/make_packed_reference.py
EXTRA_DIST += tests/model/packed_reference.json

SCRIPT_TESTS += tests/model/lora_test.py
EXTRA_DIST += tests/model/lora.py tests/model/make_lora_reference.py tests/model/lora_reference.json
