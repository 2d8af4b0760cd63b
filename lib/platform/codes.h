/* OpenCL's and CLBlast's status codes. */
#pragma once

#include <stddef.h>

struct status_code {
    int value;
    const char *name;    /* "CL_OUT_OF_RESOURCES", "CLBlastNoHalfPrecision" */
    const char *meaning; /* a short clause: what usually causes it */
};

extern const struct status_code status_codes[];
extern const size_t status_code_count;

/* NULL for an unknown value. */
const struct status_code *status_code_find(int value);
