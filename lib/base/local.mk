pkginclude_HEADERS += lib/include/clinfer/status.h
lib_libcore_la_SOURCES += lib/base/arena.c lib/base/arena.h
lib_libcore_la_SOURCES += lib/base/bytes.c lib/base/bytes.h
lib_libcore_la_SOURCES += lib/base/cache.c lib/base/cache.h
lib_libcore_la_SOURCES += lib/base/error.c lib/base/error.h
lib_libcore_la_SOURCES += lib/base/file.c lib/base/file.h
lib_libcore_la_SOURCES += lib/base/log.c lib/base/log.h
lib_libcore_la_SOURCES += lib/base/clock.h lib/base/random.h lib/base/reader.h lib/base/sizes.h
