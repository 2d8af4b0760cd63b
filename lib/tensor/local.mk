lib_libcore_la_SOURCES += lib/tensor/shape.c lib/tensor/shape.h lib/tensor/type.h
