lib_libcore_la_SOURCES += lib/audio/mel.c lib/audio/mel.h
lib_libcore_la_SOURCES += lib/audio/spectrum.c lib/audio/spectrum.h
lib_libcore_la_SOURCES += lib/audio/vad.c lib/audio/vad.h
lib_libcore_la_SOURCES += lib/audio/voice.c lib/audio/voice.h lib/audio/voice_weights.inc
