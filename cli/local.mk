bin_PROGRAMS += clinfer
clinfer_LDADD = libclinfer.la $(DEPS_LIBS) $(CURL_LIBS) $(EDIT_LIBS) $(SNDFILE_LIBS) $(PNG_LIBS) \
	$(JPEG_LIBS) $(MHD_LIBS)
# The library is looked for relative to the program, so that the installed tree can be moved.
clinfer_LDFLAGS = -Wl,-rpath,'$$ORIGIN'/"`realpath -ms --relative-to='$(bindir)' '$(libdir)'`"
clinfer_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS) $(EDIT_CFLAGS) $(SNDFILE_CFLAGS) $(PNG_CFLAGS) \
	$(JPEG_CFLAGS) $(MHD_CFLAGS)
clinfer_SOURCES = cli/main.c cli/commands.h cli/count.h

clinfer_SOURCES += cli/device_flags.c cli/device_flags.h
clinfer_SOURCES += cli/driver_guard.c cli/driver_guard.h cli/driver_hooks.c
clinfer_SOURCES += cli/input.c cli/input.h
clinfer_SOURCES += cli/json.c cli/json.h
clinfer_SOURCES += cli/json_input.c cli/json_input.h
clinfer_SOURCES += cli/nearest.c cli/nearest.h
clinfer_SOURCES += cli/options.c cli/options.h cli/option_values.c
clinfer_SOURCES += cli/output.c cli/output.h cli/output_guard.c
clinfer_SOURCES += cli/path.c cli/path.h
clinfer_SOURCES += cli/piped.c cli/piped.h
clinfer_SOURCES += cli/processes.c cli/processes.h
clinfer_SOURCES += cli/progress.c cli/progress.h
clinfer_SOURCES += cli/prompt.c cli/prompt.h
clinfer_SOURCES += cli/report.c cli/report.h
clinfer_SOURCES += cli/runner.c cli/runner.h
clinfer_SOURCES += cli/source.c cli/source.h
clinfer_SOURCES += cli/terminal.c cli/terminal.h

clinfer_SOURCES += cli/hub/aliases.c cli/hub/aliases.h
clinfer_SOURCES += cli/hub/choose.c cli/hub/choose.h
clinfer_SOURCES += cli/hub/hub.c cli/hub/hub.h cli/hub/http.h
clinfer_SOURCES += cli/hub/names.c cli/hub/names.h
clinfer_SOURCES += cli/hub/places.c cli/hub/places.h
clinfer_SOURCES += cli/hub/preview.c cli/hub/preview.h
clinfer_SOURCES += cli/hub/snapshot.c cli/hub/snapshot.h
clinfer_SOURCES += cli/hub/stamps.c cli/hub/stamps.h cli/hub/digest.h
if HAVE_CURL
clinfer_SOURCES += cli/hub/http.c cli/hub/digest.c
else
clinfer_SOURCES += cli/hub/http_absent.c
endif

include cli/audio/local.mk
include cli/image/local.mk
include cli/voice/local.mk
include cli/serve/local.mk

# One file for each command.
clinfer_SOURCES += cli/bench.c cli/chat.c cli/classify.c cli/devices.c cli/doctor.c cli/embed.c
clinfer_SOURCES += cli/onnx.c cli/perplexity.c cli/pull.c cli/run.c cli/speak.c cli/tokenize.c
clinfer_SOURCES += cli/transcribe.c cli/tune.c

# Parts of one or two commands.
clinfer_SOURCES += cli/answer.c cli/answer.h
clinfer_SOURCES += cli/bench_profile.c cli/bench_profile.h
clinfer_SOURCES += cli/bench_speech.c cli/bench_speech.h cli/median.h
clinfer_SOURCES += cli/conversation.c cli/conversation.h
clinfer_SOURCES += cli/doctor_report.c cli/doctor_report.h
clinfer_SOURCES += cli/doctor_markdown.c cli/doctor_survey.c cli/doctor_survey.h
clinfer_SOURCES += cli/editor.c cli/editor.h
clinfer_SOURCES += cli/encoding.c cli/encoding.h cli/encoding_texts.c cli/encoding_texts.h
clinfer_SOURCES += cli/measured_speech.c cli/measured_speech.h
