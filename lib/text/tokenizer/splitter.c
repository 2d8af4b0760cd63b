#include "text/tokenizer/splitter.h"

#include "base/sizes.h"
#include "base/utf8.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/normalizer.h"

#define WHITE_SPACE "\\t-\\r\\x{85}\\p{Z}"
#define ACTION "tokenizing"

/* The patterns were written for Oniguruma, which has \uXXXX and does not count U+180E as \s. */
static void translate_pattern(struct text_view pattern, struct bytes *out)
{
    bool in_class = false;
    for (size_t i = 0; i < pattern.size; i++) {
        const char *here = pattern.data + i;
        if (*here != '\\' || i + 1 == pattern.size) {
            in_class = *here == '[' || (in_class && *here != ']');
            bytes_append(out, here, 1);
            continue;
        }
        i++;
        if (here[1] == 's') {
            bytes_append_text(out, in_class ? WHITE_SPACE : "[" WHITE_SPACE "]");
        } else if (here[1] == 'S' && !in_class) {
            bytes_append_text(out, "[^" WHITE_SPACE "]");
        } else if (here[1] == 'u' && i + 4 < pattern.size) {
            bytes_printf(out, "\\x{%.4s}", here + 2);
            i += 4;
        } else {
            bytes_append(out, here, 2);
        }
    }
}

static clinfer_status compile_pattern(struct splitter_step *step, struct text_view pattern,
                                      const char *source, clinfer_error *error)
{
    struct bytes translated = {0};
    if (step->literal)
        bytes_append(&translated, pattern.data, pattern.size);
    else
        translate_pattern(pattern, &translated);
    uint32_t options =
        PCRE2_UTF |
        (step->literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C);
    int code = PCRE2_ERROR_HEAP_FAILED;
    PCRE2_SIZE offset;
    if (!translated.failed)
        step->pattern = pcre2_compile((PCRE2_SPTR)view_of_bytes(&translated).data, translated.size,
                                      options, &code, &offset, NULL);
    bytes_free(&translated);
    if (step->pattern) {
        /* Where code may not be generated, PCRE2 interprets. */
        pcre2_jit_compile(step->pattern, PCRE2_JIT_COMPLETE);
        return CLINFER_OK;
    }
    if (code == PCRE2_ERROR_HEAP_FAILED)
        return FAIL_MEMORY(error, source);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(code, reason, sizeof reason);
    return FAIL(error, CLINFER_ERROR_UNSUPPORTED, source,
                "cannot use the pre-tokenizer's pattern \"%.*s\": %s", VIEW_FORMAT(pattern),
                reason);
}

clinfer_status splitter_add(struct splitter *splitter, struct splitter_step step,
                            struct text_view pattern, const char *source, clinfer_error *error)
{
    if (splitter->count == MAX_SPLITTER_STEPS)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, source,
                    "the pre-tokenizer has more than %d steps", MAX_SPLITTER_STEPS);
    clinfer_status status = CLINFER_OK;
    if (step.kind == SPLITTER_PATTERN)
        status = compile_pattern(&step, pattern, source, error);
    if (status == CLINFER_OK)
        splitter->steps[splitter->count++] = step;
    return status;
}

void splitter_free(struct splitter *splitter)
{
    for (size_t i = 0; i < splitter->count; i++)
        pcre2_code_free(splitter->steps[i].pattern);
}

static clinfer_status run_step(struct splitter_run *run, size_t index, struct text_view text,
                               bool at_start);

/* Gathers matches and the stretches between them into words. */
struct cutter {
    struct splitter_run *run;
    size_t index;
    struct text_view text;
    bool at_start, last_matched;
    size_t start, end; /* the word not yet passed on */
    clinfer_status status;
};

static void pass_word(struct cutter *cutter)
{
    if (cutter->status == CLINFER_OK)
        cutter->status = run_step(cutter->run, cutter->index + 1,
                                  view_slice(cutter->text, cutter->start, cutter->end),
                                  cutter->at_start && cutter->start == 0);
    cutter->start = cutter->end;
}

static void take_stretch(struct cutter *cutter, size_t end, bool matched)
{
    const struct splitter_step *step = &cutter->run->splitter->steps[cutter->index];
    if (!matched && end == cutter->end)
        return;
    matched ^= step->invert;
    bool joins = (step->behavior == SPLIT_CONTIGUOUS && matched == cutter->last_matched) ||
                 (step->behavior == SPLIT_MERGED_WITH_PREVIOUS && matched > cutter->last_matched) ||
                 (step->behavior == SPLIT_MERGED_WITH_NEXT && matched < cutter->last_matched);
    if (!joins)
        pass_word(cutter);
    if (step->behavior == SPLIT_REMOVED && matched)
        cutter->start = end;
    cutter->end = end;
    cutter->last_matched = matched;
}

static int find_match(struct splitter_run *run, const pcre2_code *pattern, struct text_view text,
                      size_t from)
{
    /* Room for real patterns to back out of the whole text, and none for runaway ones. */
    uint64_t limit = 1000000 + 32 * (uint64_t)text.size;
    pcre2_set_match_limit(run->limits, limit < UINT32_MAX ? (uint32_t)limit : UINT32_MAX);
    PCRE2_SPTR subject = (PCRE2_SPTR)text.data;
    int result =
        pcre2_match(pattern, subject, text.size, from, PCRE2_NO_UTF_CHECK, run->match, run->limits);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT)
        result = pcre2_match(pattern, subject, text.size, from, PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT,
                             run->match, run->limits);
    return result;
}

/* Cuts from the cutter's position to `end`, which is all valid UTF-8. */
static void cut_valid_text(struct cutter *cutter, size_t end)
{
    struct splitter_run *run = cutter->run;
    size_t base = cutter->end;
    struct text_view text = view_slice(cutter->text, base, end);
    for (size_t from = 0; from < text.size && cutter->status == CLINFER_OK;) {
        int result = find_match(run, run->splitter->steps[cutter->index].pattern, text, from);
        if (result == PCRE2_ERROR_NOMATCH)
            break;
        if (result < 0) {
            PCRE2_UCHAR reason[128];
            pcre2_get_error_message(result, reason, sizeof reason);
            cutter->status = FAIL(run->error, CLINFER_ERROR_INPUT, ACTION,
                                  "the model's pre-tokenizer pattern failed: %s", reason);
            return;
        }
        const PCRE2_SIZE *found = pcre2_get_ovector_pointer(run->match);
        size_t match_start = size_max(found[0], from), match_end = size_max(found[1], match_start);
        take_stretch(cutter, base + match_start, false);
        take_stretch(cutter, base + match_end, true);
        from = match_end;
        if (match_end == match_start && from < text.size)
            from += utf8_at(text, from).size;
    }
    take_stretch(cutter, end, false);
}

static size_t skip_characters(struct text_view text, size_t position, bool valid)
{
    while (position < text.size) {
        struct character character = utf8_at(text, position);
        if ((character.code >= 0) != valid)
            break;
        position += character.size;
    }
    return position;
}

static clinfer_status cut_text(struct cutter *cutter)
{
    while (cutter->end < cutter->text.size && cutter->status == CLINFER_OK) {
        size_t valid_end = skip_characters(cutter->text, cutter->end, true);
        cut_valid_text(cutter, valid_end);
        take_stretch(cutter, skip_characters(cutter->text, valid_end, false), false);
    }
    pass_word(cutter);
    return cutter->status;
}

static void rewrite(const struct splitter_step *step, struct text_view text, bool at_start,
                    struct marked_bytes *out, struct alignment *alignment)
{
    marked_clear(out);
    if (step->kind == SPLITTER_BYTE_ALPHABET) {
        for (size_t i = 0; i < text.size; i++) {
            size_t before = out->text.size;
            byte_alphabet_encode(view_slice(text, i, i + 1), &out->text);
            if (out->text.size > before + 1)
                alignment_note(alignment, (struct text_span){i, i + 1},
                               (struct text_span){before, out->text.size});
        }
    } else if (step->kind == SPLITTER_MARK_SPACES) {
        replace_all((struct marked_view){.text = text}, view_of(" "), view_of(SPACE_MARK), out,
                    alignment);
    } else {
        if ((at_start || step->kind == SPLITTER_PREFIX) &&
            !view_starts_with(text, view_of(step->prefix)))
            bytes_append_text(&out->text, step->prefix);
        alignment_note(alignment, (struct text_span){0}, (struct text_span){0, out->text.size});
        bytes_append(&out->text, text.data, text.size);
    }
}

static clinfer_status run_step(struct splitter_run *run, size_t index, struct text_view text,
                               bool at_start)
{
    if (text.size == 0)
        return CLINFER_OK;
    if (index == run->splitter->count)
        return run->take_word(run->user, text);
    const struct splitter_step *step = &run->splitter->steps[index];
    if (step->kind == SPLITTER_PATTERN)
        return cut_text(
            &(struct cutter){.run = run, .index = index, .text = text, .at_start = at_start});
    struct marked_bytes *rewritten = &run->rewritten[index];
    run->given[index] = text;
    run->alignments[index].count = 0;
    rewrite(step, text, at_start, rewritten, run->traces ? &run->alignments[index] : NULL);
    if (marked_failed(rewritten) || run->alignments[index].failed)
        return FAIL_MEMORY(run->error, ACTION);
    return run_step(run, index + 1, view_of_bytes(&rewritten->text), at_start);
}

clinfer_status splitter_run_text(struct splitter_run *run, struct text_view text, bool at_start)
{
    if (!run->match)
        run->match = pcre2_match_data_create(1, NULL);
    if (!run->limits)
        run->limits = pcre2_match_context_create(NULL);
    if (!run->match || !run->limits)
        return FAIL_MEMORY(run->error, ACTION);
    run->text = text;
    return run_step(run, 0, text, at_start);
}

static struct text_span span_within(const char *text, struct text_view part)
{
    size_t start = (size_t)(part.data - text);
    return (struct text_span){start, start + part.size};
}

struct text_span splitter_trace(const struct splitter_run *run, struct text_view part)
{
    for (size_t i = run->splitter->count; i-- > 0;) {
        if (run->splitter->steps[i].kind == SPLITTER_PATTERN)
            continue;
        struct text_span span =
            alignment_trace(&run->alignments[i], span_within(run->rewritten[i].text.data, part));
        part = view_slice(run->given[i], span.start, span.end);
    }
    return span_within(run->text.data, part);
}

void splitter_run_free(struct splitter_run *run)
{
    for (size_t i = 0; i < MAX_SPLITTER_STEPS; i++) {
        marked_free(&run->rewritten[i]);
        alignment_free(&run->alignments[i]);
    }
    pcre2_match_data_free(run->match);
    pcre2_match_context_free(run->limits);
}
