lib_libcore_la_SOURCES += lib/model/architecture.c lib/model/architecture.h
lib_libcore_la_SOURCES += lib/model/config.c lib/model/config.h
lib_libcore_la_SOURCES += lib/model/decoder.c lib/model/decoder.h
lib_libcore_la_SOURCES += lib/model/fetch.c lib/model/fetch.h
lib_libcore_la_SOURCES += lib/model/finder.c lib/model/finder.h
lib_libcore_la_SOURCES += lib/model/fit.c lib/model/fit.h
lib_libcore_la_SOURCES += lib/model/model.c lib/model/model.h
lib_libcore_la_SOURCES += lib/model/plans.c lib/model/plans.h
lib_libcore_la_SOURCES += lib/model/rope.c lib/model/rope.h
lib_libcore_la_SOURCES += lib/model/rows.c lib/model/rows.h
lib_libcore_la_SOURCES += lib/model/sampling.c lib/model/sampling.h
lib_libcore_la_SOURCES += lib/model/transformer.c lib/model/transformer.h
lib_libcore_la_SOURCES += lib/model/vocabulary.c lib/model/vocabulary.h
lib_libcore_la_SOURCES += lib/model/weights.c lib/model/weights.h
lib_libcore_la_SOURCES += lib/model/config_gguf.c lib/model/config_json.c
lib_libcore_la_SOURCES += lib/model/config_json_rope.c lib/model/loaded.h
lib_libcore_la_SOURCES += lib/model/activations.h lib/model/outline.c lib/model/parameter.h
lib_libcore_la_SOURCES += lib/model/preview.c lib/model/preview.h
lib_libcore_la_SOURCES += lib/model/piper.c lib/model/piper.h
include lib/model/encoder/local.mk
include lib/model/onnx/local.mk
include lib/model/whisper/local.mk
