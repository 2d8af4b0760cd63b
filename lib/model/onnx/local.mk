lib_libcore_la_SOURCES += lib/model/onnx/onnx.h
