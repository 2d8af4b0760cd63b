/* How the tuner and the survey fill a tool's results. Both functions take their value over. */
#pragma once

#include "api/tools.h"
#include "base/json.h"

static inline void tool_add_device(clinfer_tool *tool, json_t *device)
{
    json_append(&tool->results, device);
    if (tool->results)
        tool->on_device(tool, device);
}

/* To the list `key` of the last device. */
static inline void tool_add_result(clinfer_tool *tool, const char *key, json_t *result)
{
    json_t *device = json_array_get(tool->results, json_array_size(tool->results) - 1);
    if (json_array_append_new(json_object_get(device, key), result) == 0)
        tool->on_result(tool, result);
    else
        json_append(&tool->results, NULL);
}
