lib_libcore_la_SOURCES += lib/signal/fbank.c lib/signal/fbank.h
lib_libcore_la_SOURCES += lib/signal/mel.c lib/signal/mel.h
lib_libcore_la_SOURCES += lib/signal/spectrum.c lib/signal/spectrum.h
lib_libcore_la_SOURCES += lib/signal/vad.c lib/signal/vad.h
lib_libcore_la_SOURCES += lib/signal/voice.c lib/signal/voice.h
lib_libcore_la_SOURCES += lib/signal/voice_weights.inc
