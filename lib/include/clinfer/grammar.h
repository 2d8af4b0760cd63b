/* Constrained output: give a grammar to a generation, and its answer will match. A grammar does not
 * change once created, so threads and generations may share it. */
#ifndef CLINFER_GRAMMAR_H
#define CLINFER_GRAMMAR_H

#include <clinfer/model.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_grammar clinfer_grammar;

typedef enum clinfer_grammar_syntax {
    CLINFER_GRAMMAR_GBNF,        /* llama.cpp's, from the rule `root` */
    CLINFER_GRAMMAR_JSON_SCHEMA, /* one JSON value; {"type": "object"} is any object */
    CLINFER_GRAMMAR_REGEX,       /* which the whole text matches */
    CLINFER_GRAMMAR_UNTIL,       /* anything, up to and with the first place where `text` occurs */
    CLINFER_GRAMMAR_EXCEPT, /* any text that starts with no match of this GBNF, if that is regular
                             */
} clinfer_grammar_syntax;

/* A rule that GBNF can use by its name, such as a schema between the marks of a tool call. */
typedef struct clinfer_grammar_rule {
    const char *name;
    clinfer_grammar_syntax syntax;
    const char *text;
} clinfer_grammar_rule;

/* Zero it and set `size`. */
typedef struct clinfer_grammar_options {
    size_t size; /* sizeof(clinfer_grammar_options) */
    clinfer_grammar_syntax syntax;
    const char *text;
    const clinfer_grammar_rule *rules;
    size_t rule_count;
    /* Spellings of control tokens in GBNF's literals stand for those tokens, as they always do in
     * CLINFER_GRAMMAR_UNTIL and in the next two. */
    bool parse_special;
    /* With only the second, the prompt has opened a block, and the grammar holds after that text.
     * With both, the answer may start with such a block. */
    const char *reasoning_start, *reasoning_end;
} clinfer_grammar_options;

/* What cannot be enforced is CLINFER_ERROR_INPUT, and the error names it. */
CLINFER_API clinfer_status clinfer_grammar_create(const clinfer_model *model,
                                                  const clinfer_grammar_options *options,
                                                  clinfer_grammar **grammar, clinfer_error *error);
/* After its generations, and before its model. */
CLINFER_API void clinfer_grammar_free(clinfer_grammar *grammar);

#ifdef __cplusplus
}
#endif

#endif
