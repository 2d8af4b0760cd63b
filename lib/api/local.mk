pkginclude_HEADERS += lib/include/clinfer/device.h
lib_libcore_la_SOURCES += lib/api/device.c
lib_libcore_la_SOURCES += lib/api/engine.c lib/api/engine.h
lib_libcore_la_SOURCES += lib/api/settings.c lib/api/settings.h
