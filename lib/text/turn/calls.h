/* Reading the tool calls in a reply. */
#pragma once

#include "base/arena.h"
#include "text/turn/syntax.h"

#include <clinfer/chat.h>

/* Zeroed means empty. */
struct call_list {
    const clinfer_tool_call *items[MAX_CALLS];
    size_t count;
    struct arena arena;
    bool failed; /* for lack of memory */
};

/* Of a call that is still being written. Zeroed means none. */
struct call_start {
    struct bytes name, arguments;
};

/* Adds the calls at the start of `text`, and returns how many bytes they take: 0 if there is no
 * whole one of an offered tool. `tools` maps each tool's name to the schema of its arguments. If
 * the text is `exact`ly as call_grammar.h has it, all values but plain strings are JSON. With
 * `next`, the text may go on, and only what no more of it can change is read. */
size_t calls_read(const struct call_syntax *syntax, const json_t *tools, bool exact,
                  struct text_view text, struct call_list *calls, struct call_start *next);

/* Whether every string matches the schema, and nothing else. */
bool is_plain_string(json_t *schema);
