#include "text/chat_builtin.h"

#include "base/sizes.h"

/* Each argument is an expression, in which `turn` is the message. */
#define EACH_TURN(text) "{% for turn in turns %}{{ " text " }}{% endfor %}"
#define OPENING(text) "{% if add_generation_prompt %}{{ " text " }}{% endif %}"
#define ALL_TURNS "{% set turns = messages %}"
/* For formats without a system role. `system` holds that text until the first turn has used it. */
#define SYSTEM_APART(before, after)                                                                \
    "{% set has_system = messages and messages[0].role == 'system' %}"                             \
    "{% set system = " before " ~ messages[0].content ~ " after " if has_system else '' %}"        \
    "{% set turns = messages[1:] if has_system else messages %}"
#define WITH_SYSTEM "(system if loop.first) ~ turn.content"
#define CHATML_TURNS EACH_TURN("'<|im_start|>' ~ turn.role ~ '\n' ~ turn.content ~ '<|im_end|>\n'")
#define TAGGED(end)                                                                                \
    ALL_TURNS EACH_TURN("'<|' ~ turn.role ~ '|>\n' ~ turn.content ~ " end " ~ '\n'")               \
        OPENING("'<|assistant|>\n'")
#define INSTRUCTIONS(space)                                                                        \
    SYSTEM_APART("''", "'\n\n'")                                                                   \
    "{{ bos_token }}" EACH_TURN("'" space "' ~ turn.content ~ eos_token"                           \
                                " if turn.role == 'assistant' else '" space "[INST]" space         \
                                "' ~ " WITH_SYSTEM " ~ '" space "[/INST]'")
#define THINKS "(enable_thinking | default(true))"
/* The Jinja comment tells turn/syntax.c what encloses the reasoning. */
#define GEMMA4(without_thinking)                                                                   \
    "{# <|channel> <channel|> #}" SYSTEM_APART(                                                    \
        "''",                                                                                      \
        "''") "{{ bos_token }}{% if has_system or enable_thinking %}"                              \
              "{{ '<|turn>system\n' ~ ('<|think|>\n' if enable_thinking) ~ system | trim ~ "       \
              "'<turn|>\n' }}"                                                                     \
              "{% endif %}" EACH_TURN(                                                             \
                  "'<|turn>' ~ ('model' if turn.role == 'assistant' else turn.role) ~ '\n' ~ "     \
                  "turn.content | trim ~ '<turn|>\n'")                                             \
                  OPENING("'<|turn>model\n' ~ ('" without_thinking "' if not enable_thinking)")

/* clang-format off */
static const struct {
    const char *name, *source;
} builtins[] = {
    {"chatml",
     ALL_TURNS
     CHATML_TURNS
     OPENING("'<|im_start|>assistant\n'")},
    {"falcon",
     ALL_TURNS
     EACH_TURN("(turn.role | capitalize ~ ': ' if turn.role != 'system') ~ turn.content ~ '\n\n'")
     OPENING("'Assistant:'")},
    {"gemma",
     SYSTEM_APART("''", "'\n\n'")
     "{{ bos_token }}"
     EACH_TURN("'<start_of_turn>' ~ ('model' if turn.role == 'assistant' else 'user') ~ '\n' ~ "
               WITH_SYSTEM " | trim ~ '<end_of_turn>\n'")
     OPENING("'<start_of_turn>model\n'")},
    {"gemma4", GEMMA4("")},
    {"gemma4-large", GEMMA4("<|channel>thought\n<channel|>")},
    {"glm4.7",
     ALL_TURNS
     "[gMASK]<sop>"
     EACH_TURN("'<|' ~ turn.role ~ '|>' ~ ('</think>' if turn.role == 'assistant') ~ turn.content")
     OPENING("'<|assistant|>' ~ ('<think>' if " THINKS " else '</think>')")},
    {"llama2",
     SYSTEM_APART("'<<SYS>>\n'", "'\n<</SYS>>\n\n'")
     EACH_TURN("' ' ~ turn.content | trim ~ ' ' ~ eos_token if turn.role == 'assistant' else "
               "bos_token ~ '[INST] ' ~ (" WITH_SYSTEM ") | trim ~ ' [/INST]'")},
    {"llama3",
     ALL_TURNS
     "{{ bos_token }}"
     EACH_TURN("'<|start_header_id|>' ~ turn.role ~ '<|end_header_id|>\n\n' ~ "
               "turn.content | trim ~ '<|eot_id|>'")
     OPENING("'<|start_header_id|>assistant<|end_header_id|>\n\n'")},
    {"mistral-v1", INSTRUCTIONS(" ")},
    {"mistral-v3-tekken", INSTRUCTIONS("")},
    {"phi3", TAGGED("'<|end|>'")},
    {"phi4",
     ALL_TURNS
     EACH_TURN("'<|im_start|>' ~ turn.role ~ '<|im_sep|>' ~ turn.content ~ '<|im_end|>'")
     OPENING("'<|im_start|>assistant<|im_sep|>'")},
    {"qwen3.5",
     ALL_TURNS
     CHATML_TURNS
     OPENING("'<|im_start|>assistant\n<think>\n' ~ ('\n</think>\n\n' if not " THINKS ")")},
    {"zephyr", TAGGED("eos_token")},
};
/* clang-format on */

const char *chat_builtin_name(size_t index)
{
    return index < COUNT_OF(builtins) ? builtins[index].name : NULL;
}

const char *chat_builtin_source(struct text_view name)
{
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        if (view_is(name, builtins[i].name))
            return builtins[i].source;
    return NULL;
}
