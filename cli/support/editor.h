/* Reading a user's lines: with editing and history on a terminal, if built with libedit. */
#pragma once

#include "cli/support/input.h"

struct editor;

enum line_result {
    LINE_READ,
    LINE_INTERRUPTED, /* by a signal whose handler does not restart system calls */
    LINE_END,
    LINE_FAILED, /* and reported */
};

/* Free it after a failure too. */
int editor_create(struct editor **editor);
void editor_free(struct editor *editor);

/* `prompt` is shown only on a terminal. The caller frees `line`, which has no line ending. */
enum line_result editor_read(struct editor *editor, const char *prompt, struct bytes *line);
/* Whether more followed that line at once, on a terminal. Where a terminal marks what is pasted,
 * the line already holds all of it. */
bool editor_is_pasting(void);
