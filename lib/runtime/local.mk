lib_libcore_la_SOURCES += lib/runtime/assign.c
lib_libcore_la_SOURCES += lib/runtime/memory.c lib/runtime/memory.h
lib_libcore_la_SOURCES += lib/runtime/placement.c lib/runtime/placement.h
lib_libcore_la_SOURCES += lib/runtime/plan.c
lib_libcore_la_SOURCES += lib/runtime/pool.c
lib_libcore_la_SOURCES += lib/runtime/residents.c lib/runtime/residents.h
lib_libcore_la_SOURCES += lib/runtime/scheduler.c lib/runtime/scheduler.h
lib_libcore_la_SOURCES += lib/runtime/scheduler_private.h
