/* Calls to CLBlast: one thread's at a time, and with its programs kept in the cache. */
#pragma once

#include "platform/context.h"

/* Takes the lock, and returns the queue to give CLBlast in place of `queue`. NULL when out of
 * memory, without the lock. */
cl_command_queue clblast_enter(const struct context *context, cl_command_queue queue);
/* Stores what CLBlast has compiled since, and gives the lock back. */
void clblast_leave(void);
/* Makes CLBlast, if it can be loaded, drop the programs that it holds in memory. */
void clblast_forget(void);
