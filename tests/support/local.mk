EXTRA_DIST += tests/support/unit.h
EXTRA_DIST += tests/support/harness.py
EXTRA_DIST += tests/support/model_files.py tests/support/tiny_model.py
EXTRA_DIST += tests/support/python_tools.py tests/support/requirements.txt
EXTRA_DIST += tests/support/any_numpy.py
EXTRA_DIST += tests/support/any_jsonschema.py tests/support/seeded_schemas.py
EXTRA_DIST += tests/support/scripted_model.py
