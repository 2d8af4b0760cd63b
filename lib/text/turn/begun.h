/* A reply's calls as a stream tells of them: what has been told is never taken back. */
#pragma once

#include "text/turn/calls.h"

/* Zeroed means empty. Only the last call grows. Each whole one may follow one that was given up. */
struct begun_calls {
    const clinfer_tool_call *items[2 * MAX_CALLS + 1];
    size_t count, whole_count;
    clinfer_tool_call *open; /* or NULL */
    struct bytes arguments;  /* of that one */
    struct arena arena;
    bool failed; /* for lack of memory */
};

/* From all the whole calls so far, of which it takes up to `most`, and the start of the next. */
void begun_update(struct begun_calls *begun, const struct call_list *calls,
                  const struct call_start *next, size_t most);
void begun_release(struct begun_calls *begun);
