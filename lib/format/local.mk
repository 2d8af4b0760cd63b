lib_libcore_la_SOURCES += lib/format/checkpoint.c lib/format/checkpoint.h
lib_libcore_la_SOURCES += lib/format/file_kind.c lib/format/file_kind.h
lib_libcore_la_SOURCES += lib/format/gguf.c lib/format/gguf.h
lib_libcore_la_SOURCES += lib/format/json_file.c lib/format/json_file.h
lib_libcore_la_SOURCES += lib/format/safetensors.c lib/format/safetensors.h
lib_libcore_la_SOURCES += lib/format/settings.c lib/format/settings.h
