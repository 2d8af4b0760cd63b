/* Running another program, which is looked for on the PATH. No shell is involved. */
#pragma once

#include <sys/types.h>

/* `streams` become its standard input, output and error. Returns an errno value, and then leaves
 * `*process` at 0. */
int program_start(char *const *arguments, const int streams[3], pid_t *process);
