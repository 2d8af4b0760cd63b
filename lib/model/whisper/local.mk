pkginclude_HEADERS += lib/include/clinfer/speech.h
lib_libcore_la_SOURCES += lib/model/whisper/source.h
