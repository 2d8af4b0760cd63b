check_PROGRAMS += tests/onnx/run-cases
SCRIPT_TESTS += tests/onnx/conformance_test.py tests/onnx/files_test.py tests/onnx/faults_test.py
SCRIPT_TESTS += tests/onnx/exact_test.py tests/onnx/products_test.py
MODEL_TESTS += tests/onnx/runtime_test.py tests/onnx/differential_test.py
MODEL_TESTS += tests/onnx/node_cases_test.py
EXTRA_DIST += tests/onnx/flow_models.py tests/onnx/fused_models.py tests/onnx/quantised_models.py
EXTRA_DIST += tests/support/onnx_wire.py tests/onnx/network.py tests/onnx/small_models.py
