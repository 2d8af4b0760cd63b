/* Running another program. No shell is involved. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A name without a slash is looked for on the PATH. `streams` become its descriptors from 0 on, so
 * none may be lower than its place; -1 is /dev/null. Returns an errno value, and then leaves
 * `*process` at 0. */
int program_start(char *const *arguments, char *const *variables, const int *streams, int count,
                  pid_t *process);
/* Whether it succeeded. */
bool program_wait(pid_t process);
