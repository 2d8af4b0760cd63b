/* The pre-tokenizer: a sequence of steps that cut text into the words within which tokens merge. */
#pragma once

#include "text/marked.h"
#include "text/tokenizer/alignment.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MAX_SPLITTER_STEPS 12
/* U+2581, which SentencePiece writes for a space. */
#define SPACE_MARK "\xe2\x96\x81"
#define GPT2_PATTERN                                                                               \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define PUNCTUATION_PATTERN "[\\p{P}$+<=>^`|~]"

enum splitter_kind {
    SPLITTER_PATTERN,
    SPLITTER_BYTE_ALPHABET,
    SPLITTER_MARK_SPACES,
    SPLITTER_PREFIX,       /* put `prefix` before each word that lacks it */
    SPLITTER_PREFIX_FIRST, /* the same, only at the very start of the text */
};

/* What becomes of a match. */
enum split_behavior {
    SPLIT_ISOLATED,
    SPLIT_REMOVED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS,
};

struct splitter_step {
    enum splitter_kind kind;
    const char *prefix;
    pcre2_code *pattern;
    enum split_behavior behavior;
    bool literal, invert;
};

struct splitter {
    struct splitter_step steps[MAX_SPLITTER_STEPS];
    size_t count;
};

/* `pattern` is for SPLITTER_PATTERN alone, in the syntax of tokenizer.json. */
clinfer_status splitter_add(struct splitter *splitter, struct splitter_step step,
                            struct text_view pattern, const char *source, clinfer_error *error);
void splitter_free(struct splitter *splitter);

/* One thread's use of a splitter. Set the first five fields and zero the rest. */
struct splitter_run {
    const struct splitter *splitter;
    clinfer_status (*take_word)(void *user, struct text_view word);
    void *user;
    clinfer_error *error;
    bool traces;
    struct text_view text, given[MAX_SPLITTER_STEPS]; /* to the run, and to each rewriting step */
    struct marked_bytes rewritten[MAX_SPLITTER_STEPS];
    struct alignment alignments[MAX_SPLITTER_STEPS];
    pcre2_match_data *match;
    pcre2_match_context *limits;
};

clinfer_status splitter_run_text(struct splitter_run *run, struct text_view text, bool at_start);
/* While a run that `traces` hands over a word: from a part of that to the part of the run's text.
 */
struct text_span splitter_trace(const struct splitter_run *run, struct text_view part);
void splitter_run_free(struct splitter_run *run);
