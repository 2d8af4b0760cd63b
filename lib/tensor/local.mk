lib_libcore_la_SOURCES += lib/tensor/shape.c lib/tensor/shape.h lib/tensor/type.h
lib_libcore_la_SOURCES += lib/tensor/type.c lib/tensor/half.h lib/tensor/layouts.h
lib_libcore_la_SOURCES += lib/tensor/encode.c lib/tensor/encode.h lib/tensor/plain.h
lib_libcore_la_SOURCES += lib/tensor/transpose.c lib/tensor/transpose.h
lib_libcore_la_SOURCES += lib/tensor/grids.c lib/tensor/grids.h
