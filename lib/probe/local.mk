pkglibexec_PROGRAMS += clinfer-probe
clinfer_probe_SOURCES = lib/probe/main.c
clinfer_probe_SOURCES += lib/probe/speed_job.c lib/probe/speed_job.h
clinfer_probe_LDADD = lib/libcore.la
