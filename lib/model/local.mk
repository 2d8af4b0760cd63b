lib_libcore_la_SOURCES += lib/model/decoder.h lib/model/model.h
