lib_libcore_la_SOURCES += lib/model/encoder/batch.h lib/model/encoder/family.h
lib_libcore_la_SOURCES += lib/model/encoder/bert.c lib/model/encoder/resnet.c
lib_libcore_la_SOURCES += lib/model/encoder/description.c lib/model/encoder/description.h
lib_libcore_la_SOURCES += lib/model/encoder/encoder.c lib/model/encoder/encoder.h lib/model/encoder/load.c
lib_libcore_la_SOURCES += lib/model/encoder/exported.c lib/model/encoder/exported.h
lib_libcore_la_SOURCES += lib/model/encoder/native.c lib/model/encoder/native.h
lib_libcore_la_SOURCES += lib/model/encoder/preprocess.c lib/model/encoder/preprocess.h
lib_libcore_la_SOURCES += lib/model/encoder/resample.c lib/model/encoder/resample.h
