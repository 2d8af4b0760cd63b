/* Messages and tools, from the ways that clients spell them to the one that templates expect. */
#pragma once

#include "base/view.h"

#include "base/error.h"

#include <jansson.h>

/* Every content becomes a string and all arguments an object. Each call gets an id, and the results
 * follow in the order of the calls, with their ids and names. Errors are about "messages". */
clinfer_status conversation_read(const json_t *given, json_t **messages, clinfer_error *error);
/* Every function gets a description and parameters. Errors are about "tools". */
clinfer_status conversation_read_tools(const json_t *given, json_t **tools, clinfer_error *error);

static inline json_t *function_of(const json_t *tool_or_call, const char *key)
{
    return json_object_get(json_object_get(tool_or_call, "function"), key);
}

/* Adds a tool's result to a message of the user's, between tags that it cannot spell itself. */
void conversation_write_result(struct bytes *out, struct text_view result);
