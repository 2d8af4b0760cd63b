/* The Responses API's tools, as the plain functions that models know. A custom tool takes one text,
 * and those of a namespace get its name before their own. */
#pragma once

#include "cli/serve/routes/chat.h"

void responses_read_tools(struct completion *completion, struct chat *chat, const json_t *tools);
/* The name and arguments of an earlier function_call or custom_tool_call. */
json_t *responses_function_json(const json_t *item);

bool responses_is_custom(const struct completion *completion, const clinfer_tool_call *call);
/* The name and namespace that the client gave its tool. */
json_t *responses_name_json(const struct completion *completion, const clinfer_tool_call *call);
/* The text for a custom tool. */
json_t *responses_input_json(const clinfer_tool_call *call);
