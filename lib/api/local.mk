pkginclude_HEADERS += lib/include/clinfer/device.h
lib_libcore_la_SOURCES += lib/api/device.c
lib_libcore_la_SOURCES += lib/api/engine.c lib/api/engine.h
lib_libcore_la_SOURCES += lib/api/settings.c lib/api/settings.h
pkginclude_HEADERS += lib/include/clinfer/model.h lib/include/clinfer/decoder.h
pkginclude_HEADERS += lib/include/clinfer/generation.h lib/include/clinfer/report.h
lib_libcore_la_SOURCES += lib/api/model.c lib/api/decoder.c lib/api/generation.c
lib_libcore_la_SOURCES += lib/api/handles.h lib/api/sized.h
