clinfer_SOURCES += lib/io/hub/aliases.c lib/io/hub/aliases.h
clinfer_SOURCES += lib/io/hub/choose.c lib/io/hub/choose.h
clinfer_SOURCES += lib/io/hub/hub.c lib/io/hub/hub.h lib/io/hub/http.h
clinfer_SOURCES += lib/io/hub/names.c lib/io/hub/names.h
clinfer_SOURCES += lib/io/hub/places.c lib/io/hub/places.h
clinfer_SOURCES += lib/io/hub/preview.c lib/io/hub/preview.h
clinfer_SOURCES += lib/io/hub/snapshot.c lib/io/hub/snapshot.h
clinfer_SOURCES += lib/io/hub/stamps.c lib/io/hub/stamps.h lib/io/hub/digest.h
if HAVE_CURL
clinfer_SOURCES += lib/io/hub/http.c lib/io/hub/digest.c
else
clinfer_SOURCES += lib/io/hub/http_absent.c
endif

AUDIO_READER = lib/io/audio/bytes.c lib/io/audio/bytes.h lib/io/audio/codec.h lib/io/audio/codec_ffmpeg.c \
	lib/io/audio/codec_sndfile.c lib/io/audio/codec_wav.c lib/io/audio/failure.c lib/io/audio/failure.h \
	lib/io/audio/pcm.c lib/io/audio/pcm.h lib/io/audio/reader.c lib/io/audio/reader.h \
	lib/io/audio/downmix.c lib/io/audio/downmix.h lib/io/audio/timeline.c lib/io/audio/timeline.h
clinfer_SOURCES += $(AUDIO_READER)
IMAGE_READER = lib/io/image/image.c lib/io/image/image.h lib/io/image/jpeg.c lib/io/image/png.c
clinfer_SOURCES += $(IMAGE_READER)
clinfer_SOURCES += lib/io/voice/clauses.c lib/io/voice/clauses.h lib/io/voice/espeak.c lib/io/voice/espeak.h
clinfer_SOURCES += lib/io/voice/utterance.c lib/io/voice/utterance.h

pkglibexec_PROGRAMS += clinfer-espeak
clinfer_espeak_SOURCES = lib/io/voice/espeak_main.c
clinfer_espeak_LDADD =
clinfer_CPPFLAGS += \
	-DLIBEXEC_FROM_BIN="\"`realpath -ms --relative-to='$(bindir)' '$(pkglibexecdir)'`\""
