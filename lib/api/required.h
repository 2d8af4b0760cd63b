/* The pointers that a public function cannot do without. */
#pragma once

#include "base/error.h"

/* The error names the variable, which must therefore be spelled as in the public header. */
#define RETURN_IF_NULL(error, pointer)                                                             \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return FAIL(error, CLINFER_ERROR_INPUT, #pointer, "it is NULL");                       \
    } while (0)

/* An array without items may be NULL. */
#define RETURN_IF_NULL_ARRAY(error, items, count)                                                  \
    do {                                                                                           \
        if ((count) > 0)                                                                           \
            RETURN_IF_NULL(error, items);                                                          \
    } while (0)
