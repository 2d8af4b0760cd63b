/* Runs a program under ptrace, to learn which files it and its children open. Unlike a preloaded
 * library, that changes nothing in its environment and reaches into sandboxes. */
#pragma once

#include "base/bytes.h"

#include <sys/types.h>

struct trace {
    /* These are called on another thread, while that process is stopped. */
    void (*started)(void *user, pid_t process);
    bool (*wants)(void *user, const char *path);
    void (*opened)(void *user, pid_t process, const char *path, int problem); /* 0 or an errno */
    void *user;
    int echo;            /* gets a copy of its output, unless it is -1 */
    struct bytes output; /* the start of that */
    bool incomplete;     /* a process had another word size, so its calls were not understood */
};

/* Returns when the program itself has ended. Children that outlive it are let go. */
clinfer_status trace_run(const char *const *arguments, struct trace *trace, clinfer_error *error);
