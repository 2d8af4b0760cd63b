clinfer_SOURCES += cli/voice/clauses.c cli/voice/clauses.h cli/voice/espeak.c cli/voice/espeak.h
clinfer_SOURCES += cli/voice/recording.c cli/voice/recording.h
clinfer_SOURCES += cli/voice/utterance.c cli/voice/utterance.h cli/voice/wav.c cli/voice/wav.h

pkglibexec_PROGRAMS += clinfer-espeak
clinfer_espeak_SOURCES = cli/voice/espeak_main.c
clinfer_espeak_LDADD =
clinfer_CPPFLAGS += \
	-DLIBEXEC_FROM_BIN="\"`realpath -ms --relative-to='$(bindir)' '$(pkglibexecdir)'`\""
