/* A file that is written whole or not at all. A pipe, a device and "-" are written in place. */
#pragma once

#include <stdio.h>

/* Zeroed means closed. */
struct output {
    FILE *stream;
    const char *path; /* borrowed */
    char *target, *temporary;
};

int output_open(const char *path, struct output *output);
/* Given EXIT_DONE, checks every write and gives the file its name. Given a failure, leaves what
 * was at the path untouched. Returns the resulting exit status. */
int output_close(struct output *output, int exit_status);
