bin_PROGRAMS += clinfer
clinfer_LDADD = libclinfer.la $(DEPS_LIBS)
clinfer_SOURCES = cli/main.c cli/commands.h

clinfer_SOURCES += cli/json.c cli/json.h
clinfer_SOURCES += cli/nearest.c cli/nearest.h
clinfer_SOURCES += cli/options.c cli/options.h cli/option_values.c
clinfer_SOURCES += cli/progress.c cli/progress.h
clinfer_SOURCES += cli/report.c cli/report.h
clinfer_SOURCES += cli/terminal.c cli/terminal.h

# One file for each command.
