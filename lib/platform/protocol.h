/* What passes between a caller and its probe process. Both come from one build, so structures
 * travel as they are. */
#pragma once

#include "base/sizes.h"

#include <stdint.h>

/* Not standard output, on which drivers chatter. */
#define PROBE_DESCRIPTOR 3
/* The probe program's one argument. */
#define PROBE_GREETING "--serve=" PACKAGE_VERSION
#define MAX_MESSAGE_SIZE (256 * MIB)

enum message_kind {
    MESSAGE_LIST = 0x434c0001, /* a library's name; the reply is a struct listing */
    MESSAGE_JOB,               /* a struct device, a job's terminated name, its request */
    MESSAGE_REPLY,
    MESSAGE_ERROR,      /* a clinfer_error */
    MESSAGE_LAST_ERROR, /* the same, from a process whose device no longer works */
};

struct message_header {
    uint32_t kind, size;
};
