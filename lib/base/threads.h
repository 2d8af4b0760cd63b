/* A pool of threads for short parallel loops. One thread at a time may use a pool. */
#pragma once

#include "base/error.h"

#include <stddef.h>

#define MAX_THREADS 1024

struct threads;

/* `thread` is below threads_count(), and no two tasks that run at once have the same. */
typedef void task_fn(void *context, size_t index, size_t thread);

/* `count` includes the caller; 0 asks for one for each core the process may use. Workers start
 * with the first loop that can use them. Those that the system refuses are done without. */
clinfer_status threads_create(size_t count, struct threads **threads, clinfer_error *error);
void threads_free(struct threads *threads);
size_t threads_count(const struct threads *threads);

/* Runs `task` for each index below `count`, and returns when all have finished. */
void threads_run(struct threads *threads, size_t count, task_fn *task, void *context);
