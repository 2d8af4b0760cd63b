check_PROGRAMS += tests/onnx/run-cases
SCRIPT_TESTS += tests/onnx/conformance_test.py
EXTRA_DIST += tests/onnx/onnx_wire.py
