/* Fitting a chat with tools to what its template can render. What the template would drop or
 * refuse is written into the messages' text. */
#pragma once

#include "text/chat.h"
#include "text/turn/syntax.h"

/* From what conversation.h gives, which must be UTF-8. Returns the messages, or NULL when out of
 * memory. `*lists_tools` says whether the template is to be given the tools. */
json_t *adapt_messages(const struct jinja_template *chat, const struct call_syntax *syntax,
                       const json_t *messages, const json_t *tools, bool *lists_tools);
/* After rendering those. False when out of memory. */
bool adapt_restore_marks(const struct call_syntax *syntax, struct marked_bytes *prompt);
