/* The known messages and status codes in a line of another program's output. */
#pragma once

#include "platform/causes.h"
#include "platform/codes.h"

#include <stdbool.h>

/* As known_cause_find, but not for a library that has nothing to do with OpenCL. */
const struct known_cause *message_cause(const char *line);

/* Start it with only `line`. */
struct status_scan {
    const char *line, *at;
    bool on_topic;
};

/* The next status that the line names, or gives the number of; NULL at its end. */
const struct status_code *message_next_status(struct status_scan *scan);
bool message_has_status(const char *line, int value);
