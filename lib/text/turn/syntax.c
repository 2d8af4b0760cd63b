#include "text/turn/syntax.h"

#include "base/sizes.h"

#define OBJECT_CALL(key) "{\"name\": \"", ("\", \"" key "\": "), "}"
#define HERMES_MARKS                                                                               \
    "<tool_call>", "\n", OBJECT_CALL("arguments"), "\n</tool_call>\n<tool_call>\n", "\n</tool_call>"
#define LIST_MARKS(trigger, end) trigger, "[", OBJECT_CALL("arguments"), ", ", ("]" end)
#define DEEPSEEK_MARKS(before_name, after_name, after_arguments)                                   \
    "<｜tool▁calls▁begin｜>", NULL, "<｜tool▁call▁begin｜>" before_name, after_name,               \
        after_arguments "<｜tool▁call▁end｜>", "\n", "<｜tool▁calls▁end｜>"

const struct call_syntax default_call_syntax = {FORM_OBJECT, .marks = {HERMES_MARKS}, .bare = true};

const char *const bare_call_starts[] = {"{\"name\": \"", "{\"name\":\"",
                                        "{\"type\": \"function\", \"name\": \"", NULL};

static const struct call_syntax hermes = {FORM_OBJECT, .marks = {HERMES_MARKS}};
static const struct call_syntax qwen_xml = {
    FORM_TAGS,
    {"<tool_call>", "\n", "<function=", ">\n", "</function>", "\n</tool_call>\n<tool_call>\n",
     "\n</tool_call>"},
    .other_trigger = "<function=",
    .before_key = "<parameter=",
    .after_key = ">\n",
    .after_value = "\n</parameter>\n",
};
static const struct call_syntax glm = {
    FORM_TAGS,
    {"<tool_call>", NULL, NULL, "\n", "</tool_call>", "\n<tool_call>"},
    .before_key = "<arg_key>",
    .after_key = "</arg_key>\n<arg_value>",
    .after_value = "</arg_value>\n",
};
static const struct call_syntax llama3 = {
    FORM_OBJECT, .marks = {"<|python_tag|>", NULL, OBJECT_CALL("parameters"), "; "}, .bare = true,
    .single = true};
static const struct call_syntax mistral_list = {FORM_OBJECT,
                                                .marks = {LIST_MARKS("[TOOL_CALLS]", "")}};
static const struct call_syntax mistral = {
    FORM_JSON,
    {"[TOOL_CALLS]", NULL, NULL, "[ARGS]", NULL, "[TOOL_CALLS]"},
    .header_end = "[ARGS]"};
static const struct call_syntax harmony = {
    FORM_JSON,
    {"<|channel|>commentary ", NULL, "to=functions.", " <|constrain|>json<|message|>"},
    .other_trigger = "to=functions.",
    .header_end = "<|message|>",
    .single = true,
};
static const struct call_syntax gemma4 = {
    FORM_JSON,
    {"<|tool_call>", NULL, "call:", NULL, "<tool_call|>", "<|tool_call>"},
    .quote = "<|\"|>",
    .after_key = ":"};
static const struct call_syntax deepseek3 = {
    FORM_JSON, .marks = {DEEPSEEK_MARKS("function<｜tool▁sep｜>", "\n```json\n", "\n```")}};
static const struct call_syntax deepseek3_1 = {FORM_JSON,
                                               .marks = {DEEPSEEK_MARKS("", "<｜tool▁sep｜>", "")}};
static const struct call_syntax deepseek4_1 = {
    FORM_TAGS,
    {"<｜DSML｜ calls>", "\n", "<｜DSML｜ invoke name=\"", "\">\n", "\n</｜DSML｜ invoke>", "\n",
     "\n</｜DSML｜ calls>"},
    .before_key = "<｜DSML｜ parameter name=\"",
    .after_key = "\" string=\"false\">",
    .after_string_key = "\" string=\"true\">",
    .after_value = "</｜DSML｜ parameter>\n",
};
static const struct call_syntax granite3 = {FORM_OBJECT, .marks = {LIST_MARKS("<|tool_call|>", "")},
                                            .other_trigger = "<tool_call>", .bare = true};
static const struct call_syntax nemotron2 = {FORM_OBJECT,
                                             .marks = {LIST_MARKS("<TOOLCALL>", "</TOOLCALL>")}};
static const struct call_syntax phi4 = {FORM_OBJECT,
                                        {LIST_MARKS("<|tool_call|>", "<|/tool_call|>")},
                                        .other_trigger = "functools[",
                                        .bare = true,
                                        .tools_in_system = true};
static const struct call_syntax lfm2 = {
    FORM_KEYWORDS,
    .marks = {"<|tool_call_start|>", "[", NULL, "(", ")", ", ", "]<|tool_call_end|>"},
    .after_key = "="};
static const struct call_syntax olmo3 = {
    FORM_KEYWORDS, .marks = {"<function_calls>", NULL, NULL, "(", ")", "\n", "</function_calls>"},
    .after_key = "="};

/* The first row counts whose texts the template has. */
static const struct {
    const struct call_syntax *syntax;
    const char *clues[2];
} call_rows[] = {
    {&harmony, {"<|channel|>", "<|call|>"}},
    {&gemma4, {"<|tool_call>"}},
    {&deepseek4_1, {"｜DSML｜", " calls>"}},
    {&deepseek3, {"<｜tool▁sep｜>", "```json"}},
    {&deepseek3_1, {"<｜tool▁sep｜>"}},
    {&glm, {"<tool_call>", "<arg_key>"}},
    {&qwen_xml, {"<tool_call>", "<function="}},
    {&lfm2, {"<|tool_call_start|>"}},
    {&lfm2, {"<|im_start|>", "List of tools: "}},
    {&mistral, {"[TOOL_CALLS]", "[ARGS]"}},
    {&mistral_list, {"[TOOL_CALLS]"}},
    {&phi4, {"<|/tool|>"}},
    {&granite3, {"<|tool_call|>", "<|start_of_role|>"}},
    {&nemotron2, {"<TOOLCALL>"}},
    {&olmo3, {"<function_calls>", "<|im_start|>environment"}},
    {&hermes, {"<tool_call>"}},
    {&llama3, {"<|start_header_id|>", "ipython"}},
};

/* The last serves every other template, since some models reason without a word of it there. */
static const struct {
    const char *clue;
    struct reasoning_syntax syntax;
} reasoning_rows[] = {
    {"<|channel|>analysis",
     {"<|channel|>analysis<|message|>", "<|end|>", "<|message|>", "<|start|>assistant", "analysis",
      "<|channel|>final<|message|>"}},
    {"<|channel>", {.open = "<|channel>thought", .close = "<channel|>"}},
    {"[THINK]", {.open = "[THINK]", .close = "[/THINK]"}},
    {"", {.open = "<think>", .close = "</think>"}},
};

const struct call_syntax *call_syntax_of(struct text_view source)
{
    for (size_t i = 0; i < COUNT_OF(call_rows); i++)
        if (view_contains(source, view_of(call_rows[i].clues[0])) &&
            view_contains(source, view_of(call_rows[i].clues[1])))
            return call_rows[i].syntax;
    return &default_call_syntax;
}

const struct reasoning_syntax *reasoning_syntax_of(struct text_view source)
{
    size_t i = 0;
    while (!view_contains(source, view_of(reasoning_rows[i].clue)))
        i++;
    return &reasoning_rows[i].syntax;
}
