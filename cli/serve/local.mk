clinfer_SOURCES += cli/serve.c
clinfer_SOURCES += cli/serve/buffer.c cli/serve/buffer.h
clinfer_SOURCES += cli/serve/completion.c cli/serve/completion.h
clinfer_SOURCES += cli/serve/embedder.c cli/serve/embedder.h
clinfer_SOURCES += cli/serve/exchange.c cli/serve/exchange.h
clinfer_SOURCES += cli/serve/fields.c cli/serve/fields.h
clinfer_SOURCES += cli/serve/fingerprint.c cli/serve/fingerprint.h
clinfer_SOURCES += cli/serve/generator.c cli/serve/generator.h
clinfer_SOURCES += cli/serve/guard.c cli/serve/guard.h
clinfer_SOURCES += cli/serve/intake.c cli/serve/intake.h
clinfer_SOURCES += cli/serve/language.c cli/serve/language.h
clinfer_SOURCES += cli/serve/openai_prompts.c cli/serve/openai_prompts.h
clinfer_SOURCES += cli/serve/recogniser.c cli/serve/recogniser.h
clinfer_SOURCES += cli/serve/refusal.c cli/serve/refusal.h
clinfer_SOURCES += cli/serve/resident.c cli/serve/resident.h
clinfer_SOURCES += cli/serve/routes.c cli/serve/routes.h
clinfer_SOURCES += cli/serve/server.c cli/serve/server.h
clinfer_SOURCES += cli/serve/settings.c cli/serve/settings.h
clinfer_SOURCES += cli/serve/sockets.c cli/serve/sockets.h
clinfer_SOURCES += cli/serve/sound_file.c cli/serve/sound_file.h
clinfer_SOURCES += cli/serve/speaker.c cli/serve/speaker.h
clinfer_SOURCES += cli/serve/wyoming.c cli/serve/wyoming.h
clinfer_SOURCES += cli/serve/wyoming_event.c cli/serve/wyoming_event.h
clinfer_SOURCES += cli/serve/metrics.c cli/serve/tgi.c cli/serve/transcriptions.c
clinfer_SOURCES += cli/serve/openai_embeddings.c cli/serve/openai_speech.c cli/serve/openai_text.c
clinfer_SOURCES += cli/serve/wyoming_info.c cli/serve/wyoming_listen.c cli/serve/wyoming_speak.c
clinfer_SOURCES += cli/serve/wyoming_session.h cli/serve/http.h
if HAVE_MHD
clinfer_SOURCES += cli/serve/http.c cli/serve/http_body.c cli/serve/http_body.h
clinfer_SOURCES += cli/serve/http_peers.c cli/serve/http_peers.h
else
clinfer_SOURCES += cli/serve/http_absent.c
endif
