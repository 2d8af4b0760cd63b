#include "cli/serve/routes/responses_tools.h"

#include "base/text.h"

#include <string.h>

#define MAX_NAMESPACE 128 /* bytes, since each of its tools repeats them */

static bool has_type(const json_t *value, const char *type)
{
    return strcmp(json_text_at(value, "type"), type) == 0;
}

static json_t *full_name(const char *space, const json_t *tool)
{
    return json_pack("s++", space, *space ? "__" : "", json_text_at(tool, "name"));
}

static json_t *custom_schema(const json_t *tool)
{
    const char *grammar = json_text_at(json_object_get(tool, "format"), "definition");
    return json_pack("{s:s, s:{s:{s:s, s:s+}}, s:[s]}", "type", "object", "properties", "input",
                     "type", "string", "description",
                     *grammar ? "The tool's text, in this grammar:\n" : "The tool's text.", grammar,
                     "required", "input");
}

static void add_tool(struct completion *completion, struct chat *chat, const char *space,
                     const json_t *tool)
{
    struct refusal *refusal = &completion->exchange->refusal;
    bool custom = has_type(tool, "custom");
    if (!custom && !has_type(tool, "function")) {
        refuse_field(refusal, "tools",
                     "has one of type '%.40s'; only function, custom and namespace are supported",
                     json_text_at(tool, "type"));
        return;
    }
    json_t *schema =
        custom ? custom_schema(tool) : json_incref(json_object_get(tool, "parameters"));
    json_t *offered =
        json_pack("{s:s, s:s*, s:b, s:{s:o, s:O*, s:o*, s:O*}}", "name", json_text_at(tool, "name"),
                  "namespace", *space ? space : NULL, "custom", custom, "function", "name",
                  full_name(space, tool), "description", json_object_get(tool, "description"),
                  "parameters", schema, "strict", json_object_get(tool, "strict"));
    if (!chat_append(completion, chat->tools, offered))
        return;
    const char *name = json_text_at(json_object_get(offered, "function"), "name");
    if (json_object_get(completion->tools_by_name, name))
        refuse_field(refusal, "tools", "has two that are called '%.80s'", name);
    else if ((custom && !schema) || json_object_set(completion->tools_by_name, name, offered) != 0)
        refuse_no_memory(refusal);
}

void responses_read_tools(struct completion *completion, struct chat *chat, const json_t *tools)
{
    struct refusal *refusal = &completion->exchange->refusal;
    completion->tools_by_name = json_object();
    for (size_t i = 0; i < json_array_size(tools) && !refusal->status; i++) {
        const json_t *tool = json_array_get(tools, i), *inner = json_object_get(tool, "tools");
        const char *name = json_text_at(tool, "name");
        /* Codex offers OpenAI's own search unasked. It is never chosen. */
        if (text_starts(json_text_at(tool, "type"), "web_search"))
            continue;
        if (!has_type(tool, "namespace"))
            add_tool(completion, chat, "", tool);
        else if (strlen(name) > MAX_NAMESPACE)
            refuse_field(refusal, "tools", "may name a namespace in up to %d bytes", MAX_NAMESPACE);
        else
            for (size_t j = 0; j < json_array_size(inner) && !refusal->status; j++)
                add_tool(completion, chat, name, json_array_get(inner, j));
    }
}

json_t *responses_function_json(const json_t *item)
{
    json_t *name = full_name(json_text_at(item, "namespace"), item);
    if (has_type(item, "custom_tool_call"))
        return json_pack("{s:o, s:{s:s}}", "name", name, "arguments", "input",
                         json_text_at(item, "input"));
    return json_pack("{s:o, s:O*}", "name", name, "arguments", json_object_get(item, "arguments"));
}

bool responses_is_custom(const struct completion *completion, const clinfer_tool_call *call)
{
    return call && json_is_true(json_object_get(
                       json_object_get(completion->tools_by_name, call->name), "custom"));
}

json_t *responses_name_json(const struct completion *completion, const clinfer_tool_call *call)
{
    const json_t *offered = json_object_get(completion->tools_by_name, call->name);
    return json_pack("{s:O, s:O*}", "name", json_object_get(offered, "name"), "namespace",
                     json_object_get(offered, "namespace"));
}

/* Without it, the tool gets what the model wrote, and can say what is wrong with that. */
json_t *responses_input_json(const clinfer_tool_call *call)
{
    json_t *arguments = chat_arguments_json(call), *input = json_object_get(arguments, "input");
    input = json_is_string(input) ? json_incref(input) : json_from_text(call->arguments);
    json_decref(arguments);
    return input;
}
