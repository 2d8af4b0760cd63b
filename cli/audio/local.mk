AUDIO_READER = cli/audio/bytes.c cli/audio/bytes.h cli/audio/codec.h cli/audio/codec_ffmpeg.c \
	cli/audio/codec_sndfile.c cli/audio/codec_wav.c cli/audio/failure.c cli/audio/failure.h \
	cli/audio/pcm.c cli/audio/pcm.h cli/audio/reader.c cli/audio/reader.h \
	cli/audio/downmix.c cli/audio/downmix.h cli/audio/timeline.c cli/audio/timeline.h \
	cli/support/program.c cli/support/program.h
clinfer_SOURCES += $(AUDIO_READER)
clinfer_SOURCES += cli/audio/transcript.c cli/audio/transcript.h
clinfer_SOURCES += cli/audio/destinations.c cli/audio/destinations.h
clinfer_SOURCES += cli/audio/listening.c cli/audio/listening.h
