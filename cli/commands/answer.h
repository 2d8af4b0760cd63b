/* What `run` and `chat` share: their options, the chat template, and streaming an answer. */
#pragma once

#include "base/view.h"
#include "cli/support/input.h"
#include "cli/support/runner.h"
#include "cli/support/sampling_flags.h"

#include <clinfer/chat.h>
#include <clinfer/generation.h>

struct answer_settings {
    const char *system, *system_file;
    const char *chat_template, *chat_template_file, *variables;
    const char *schema, *schema_file, *grammar, *grammar_file;
    int max_tokens; /* negative: no limit */
    size_t context;
    bool no_reasoning;
    struct text_list stops;
    clinfer_generation_options generation;
    struct bytes system_text, template_text, format_text; /* read from the files */
};

extern const struct option_row answer_rows[];

struct answer_settings answer_defaults(void);
/* After options_parse: reads the files that the options name, and completes the rest. */
int answer_prepare(struct answer_settings *settings, const struct usage *usage,
                   struct runner *runner);
void answer_settings_free(struct answer_settings *settings);

/* Says so if ChatML will stand in for a template that the model lacks. */
void answer_warn_of_template(const struct answer_settings *settings, const struct runner *runner);
int answer_tokenize_chat(const struct answer_settings *settings, const struct runner *runner,
                         const clinfer_message *messages, size_t count, clinfer_tokens *prompt);
/* The same for the system prompt, if there is one, and one message of the user's. */
int answer_tokenize_question(const struct answer_settings *settings, const struct runner *runner,
                             const char *question, clinfer_tokens *prompt);

struct answer {
    clinfer_generation *generation;
    const clinfer_generation_state *state;
    clinfer_turn *turn; /* these two only after answer_expect_reply */
    clinfer_reply *reply;
    clinfer_grammar *grammar;
    size_t prompt_count;
    bool silent; /* keep the text instead of writing it to stdout */
    bool wanted; /* false under -n 0 */
    double started, first_token_time, last_token_time;
};

/* Before answer_start, for an answer to these messages: its reasoning then goes to stderr. */
int answer_expect_reply(struct answer *answer, const struct answer_settings *settings,
                        const struct runner *runner, const clinfer_message *messages, size_t count);
/* In place of that, for a raw text: only the schema or the grammar, if there is one. */
int answer_constrain(struct answer *answer, const struct answer_settings *settings,
                     const struct runner *runner);
int answer_start(struct answer *answer, const struct answer_settings *settings,
                 struct runner *runner, const clinfer_tokens *prompt);
/* False once the answer is complete or nobody reads it. */
bool answer_continues(const struct answer *answer);
int answer_step(struct answer *answer);
int answer_replace_prompt(struct answer *answer, const clinfer_tokens *prompt);
/* Ends the line, and says whether the context cut the answer short. */
int answer_end(const struct answer *answer);
/* Without its reasoning. */
struct text_view answer_text(const struct answer *answer);
void answer_free(struct answer *answer);
/* Tokens a second; 0 if there were none to time. */
double answer_prefill_rate(const struct answer *answer);
double answer_decode_rate(const struct answer *answer);
