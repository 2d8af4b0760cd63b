clinfer_SOURCES += cli/voice/clauses.c cli/voice/clauses.h cli/voice/espeak.c cli/voice/espeak.h
clinfer_SOURCES += cli/voice/recording.c cli/voice/recording.h
clinfer_SOURCES += cli/voice/utterance.c cli/voice/utterance.h cli/voice/wav.c cli/voice/wav.h
