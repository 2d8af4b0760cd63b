UNIT_TESTS += tests/serve/batch-test tests/serve/wyoming-test
tests_serve_batch_test_LDADD = libclinfer.la $(CMOCKA_LIBS)
EXTRA_tests_serve_batch_test_DEPENDENCIES = tests/model/tiny.gguf
UNIT_TESTS += tests/serve/speculation-test
tests_serve_speculation_test_LDADD = libclinfer.la $(CMOCKA_LIBS)
EXTRA_tests_serve_speculation_test_DEPENDENCIES = tests/model/tiny.gguf
tests_serve_wyoming_test_SOURCES = tests/serve/wyoming-test.c cli/support/json_input.c cli/serve/wyoming/event.c
tests_serve_wyoming_test_LDADD = lib/libbase.la $(DEPS_LIBS) $(CMOCKA_LIBS)

SERVE_TESTS = tests/serve/text_test.py tests/serve/limits_test.py tests/serve/media_test.py tests/serve/rerank_test.py
SERVE_TESTS += tests/serve/intake_test.py tests/serve/defaults_test.py tests/serve/isolation_test.py
SERVE_TESTS += tests/serve/changed_files_test.py
SERVE_TESTS += tests/serve/shaping_test.py tests/serve/llama_server_test.py
SERVE_TESTS += tests/serve/long_chats_test.py
SERVE_TESTS += tests/serve/tools_test.py
SERVE_TESTS += tests/serve/images_test.py
MODEL_TESTS += tests/serve/agents_test.py
SERVE_TESTS += tests/serve/local_models_test.py
CLI_TESTS += $(SERVE_TESTS)
SCRIPT_TESTS += tests/serve/crowd_test.py tests/serve/device_test.py tests/serve/deployment_test.py
SCRIPT_TESTS += tests/serve/context_test.py
# Not among the CLI's, since sanitizers change what memory a program takes.
SCRIPT_TESTS += tests/serve/memory_test.py
SCRIPT_TESTS += tests/serve/zeroconf_test.py
MODEL_TESTS += tests/serve/clients_test.py tests/serve/translate_test.py

SCRIPT_TESTS += tests/serve/page_test.py
EXTRA_DIST += tests/serve/browser.py
EXTRA_DIST += tests/serve/server_case.py tests/serve/container.py
EXTRA_DIST += tests/serve/weather_model.py
