/* cmocka, with the headers it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

/* A failed cmocka assertion never returns, but its header does not tell the static analyser. */
#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg("%s", #condition);                                                            \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define require_ok(call, error)                                                                    \
    do {                                                                                           \
        if ((call) != CLINFER_OK) {                                                                \
            fail_msg("%s: %s", (error)->what, (error)->why);                                       \
            abort();                                                                               \
        }                                                                                          \
    } while (0)
