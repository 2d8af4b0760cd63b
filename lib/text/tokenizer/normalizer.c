#include "text/tokenizer/normalizer.h"

#include "base/utf8.h"
#include "text/tokenizer/character_map.h"

#include <stdlib.h>
#include <utf8proc.h>

#define LONGEST_DECOMPOSITION 18
#define SHORT_GRAPHEME_BYTES 5

/* A text on its way to `out`, where it has arrived up to `done`. */
struct rewriter {
    struct marked_view text;
    struct marked_bytes *out;
    struct alignment *alignment;
    size_t done;
};

static void copy_until(struct rewriter *rewriter, size_t end)
{
    marked_append(rewriter->out, marked_slice(rewriter->text, rewriter->done, end));
    rewriter->done = end;
}

static void replace(struct rewriter *rewriter, size_t start, size_t end, struct text_view content)
{
    copy_until(rewriter, start);
    struct bytes *out = &rewriter->out->text;
    alignment_note(rewriter->alignment, (struct text_span){start, end},
                   (struct text_span){out->size, out->size + content.size});
    bytes_append(out, content.data, content.size);
    marked_fill(rewriter->out, mark_of(marked_slice(rewriter->text, start, end)));
    rewriter->done = end;
}

static void replace_each(struct rewriter *rewriter, struct text_view pattern,
                         struct text_view content, bool with_spaces)
{
    struct text_view text = rewriter->text.text;
    for (size_t found; (found = view_find(text, rewriter->done, pattern)) < text.size;) {
        size_t end = found + pattern.size;
        while (with_spaces && end < text.size && text.data[end] == ' ')
            end++;
        replace(rewriter, found, end, content);
    }
}

void replace_all(struct marked_view text, struct text_view pattern, struct text_view content,
                 struct marked_bytes *out, struct alignment *alignment)
{
    struct rewriter rewriter = {text, out, alignment, 0};
    replace_each(&rewriter, pattern, content, false);
    copy_until(&rewriter, text.text.size);
}

static void strip(struct rewriter *rewriter, struct text_view pattern, bool left)
{
    struct text_view text = rewriter->text.text;
    size_t start = 0, end = text.size;
    while (start < end) {
        struct character outer = left ? utf8_at(text, start) : utf8_before(text, end);
        size_t place = left ? start : end - outer.size;
        if (pattern.size ? !view_equal(view_slice(text, place, place + outer.size), pattern)
                         : !character_is_space(outer.code))
            break;
        start += left ? outer.size : 0;
        end -= left ? 0 : outer.size;
    }
    replace(rewriter, 0, start, view_of(""));
    replace(rewriter, end, text.size, view_of(""));
}

static void map_longest(struct rewriter *rewriter, const struct normalizer_step *step)
{
    struct text_view text = rewriter->text.text;
    struct added_match spared = added_set_find(step->spared, rewriter->text, 0, true);
    for (size_t at = 0, end; at < text.size; at = end) {
        if (at > spared.start)
            spared = added_set_find(step->spared, rewriter->text, at, true);
        end = spared.end;
        if (at == spared.start)
            continue;
        struct character character = utf8_at(text, at);
        struct character_rule rule =
            character_map_find(step->pattern, view_slice(text, at, text.size), true);
        if (!rule.size && character.code < 0)
            rule = (struct character_rule){1, view_of(REPLACEMENT_CHARACTER)};
        end = at + (rule.size ? rule.size : character.size);
        if (rule.size)
            replace(rewriter, at, end, rule.replacement);
    }
}

static bool map_whole(struct rewriter *rewriter, struct text_view map, size_t start, size_t end)
{
    struct character_rule rule =
        character_map_find(map, view_slice(rewriter->text.text, start, end), false);
    if (rule.size)
        replace(rewriter, start, end, rule.replacement);
    return rule.size;
}

/* The first rule for the start of a short grapheme replaces all of it. Any other is mapped by
 * characters. */
static void map_graphemes(struct rewriter *rewriter, struct text_view map)
{
    struct text_view text = rewriter->text.text;
    int32_t state = 0;
    for (size_t start = 0, end; start < text.size; start = end) {
        struct character last = utf8_at(text, start);
        for (end = start + last.size; last.code >= 0 && end < text.size; end += last.size) {
            int32_t before = last.code;
            last = utf8_at(text, end);
            if (last.code < 0 || utf8proc_grapheme_break_stateful(before, last.code, &state))
                break;
        }
        state = 0;
        if (end - start <= SHORT_GRAPHEME_BYTES && map_whole(rewriter, map, start, end))
            continue;
        for (size_t at = start, next; at < end; at = next) {
            next = at + utf8_at(text, at).size;
            map_whole(rewriter, map, at, next);
        }
    }
}

struct code_buffer {
    int32_t *codes;
    uint64_t *sort_keys;
    size_t count, capacity, key_capacity;
};

static int compare_keys(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static uint64_t combining_class(int32_t code)
{
    return (uint64_t)utf8proc_get_property(code)->combining_class;
}

/* utf8proc's own ordering takes quadratic time on a long run of marks. */
static bool order_marks(struct code_buffer *buffer)
{
    enum {
        CODE_BITS = 21,
        CLASS_SHIFT = 56
    };
    for (size_t start = 0, end; start < buffer->count; start = end + 1) {
        for (end = start; end < buffer->count && combining_class(buffer->codes[end]);)
            end++;
        size_t count = end - start;
        if (count < 2)
            continue;
        if (!array_reserve(&buffer->sort_keys, &buffer->key_capacity, count, sizeof(uint64_t)))
            return false;
        int32_t *marks = buffer->codes + start;
        for (size_t i = 0; i < count; i++)
            buffer->sort_keys[i] = combining_class(marks[i]) << CLASS_SHIFT |
                                   (uint64_t)i << CODE_BITS | (uint64_t)marks[i];
        qsort(buffer->sort_keys, count, sizeof(uint64_t), compare_keys);
        for (size_t i = 0; i < count; i++)
            marks[i] = (int32_t)(buffer->sort_keys[i] & ((1U << CODE_BITS) - 1));
    }
    return true;
}

static bool normalize_run(struct text_view run, utf8proc_option_t form, struct code_buffer *buffer,
                          struct bytes *out)
{
    buffer->count = 0;
    size_t position = 0;
    do {
        struct character character = utf8_at(run, position);
        position += character.size;
        if (!array_reserve(&buffer->codes, &buffer->capacity, buffer->count + LONGEST_DECOMPOSITION,
                           sizeof *buffer->codes))
            return false;
        buffer->count += (size_t)utf8proc_decompose_char(
            character.code, buffer->codes + buffer->count, LONGEST_DECOMPOSITION, form, NULL);
    } while (position < run.size);
    if (!order_marks(buffer))
        return false;
    utf8proc_ssize_t count =
        utf8proc_normalize_utf32(buffer->codes, (utf8proc_ssize_t)buffer->count, form);
    for (utf8proc_ssize_t i = 0; i < count; i++)
        utf8_append(out, buffer->codes[i]);
    return true;
}

/* Nothing combines with what precedes an ASCII character, so the text is cut there. */
static void normalize_unicode(struct rewriter *rewriter, utf8proc_option_t form)
{
    struct marked_view text = rewriter->text;
    struct code_buffer buffer = {0};
    struct bytes normal = {0};
    for (size_t start = 0, end; start < text.text.size; start = end) {
        struct character first = utf8_at(text.text, start);
        for (end = start + first.size; first.code >= 0 && end < text.text.size;) {
            struct character next = utf8_at(text.text, end);
            if (next.code < 0x80)
                break;
            end += next.size;
        }
        struct marked_view run = marked_slice(text, start, end);
        if (run.text.size == 1)
            continue;
        normal.size = 0;
        rewriter->out->text.failed |=
            !normalize_run(run.text, form | UTF8PROC_STABLE, &buffer, &normal) || normal.failed;
        if (view_equal(view_of_bytes(&normal), run.text))
            continue;
        /* A first character that stays as it is may end a token of the template's. */
        size_t kept = view_starts_with(view_of_bytes(&normal), view_slice(run.text, 0, first.size))
                          ? first.size
                          : 0;
        replace(rewriter, start + kept, end, view_slice(view_of_bytes(&normal), kept, normal.size));
    }
    bytes_free(&normal);
    free(buffer.codes);
    free(buffer.sort_keys);
}

static void apply_step(const struct normalizer_step *step, struct rewriter *rewriter)
{
    static const utf8proc_option_t forms[] = {
        [NORMALIZER_NFC] = UTF8PROC_COMPOSE,
        [NORMALIZER_NFD] = UTF8PROC_DECOMPOSE,
        [NORMALIZER_NFKC] = UTF8PROC_COMPOSE | UTF8PROC_COMPAT,
        [NORMALIZER_NFKD] = UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT,
    };
    switch (step->kind) {
    case NORMALIZER_PREPEND:
        replace(rewriter, 0, 0, step->content);
        break;
    case NORMALIZER_REPLACE:
    case NORMALIZER_REPLACE_RUNS:
        replace_each(rewriter, step->pattern, step->content, step->kind == NORMALIZER_REPLACE_RUNS);
        break;
    case NORMALIZER_STRIP_LEFT:
    case NORMALIZER_STRIP_RIGHT:
        strip(rewriter, step->pattern, step->kind == NORMALIZER_STRIP_LEFT);
        break;
    case NORMALIZER_MAP_GRAPHEMES:
        map_graphemes(rewriter, step->pattern);
        break;
    case NORMALIZER_MAP_LONGEST:
        map_longest(rewriter, step);
        break;
    default:
        normalize_unicode(rewriter, forms[step->kind]);
    }
    copy_until(rewriter, rewriter->text.text.size);
}

bool normalizer_inflates(const struct normalizer *normalizer, struct text_view text)
{
    bool compatible = false;
    for (size_t i = 0; i < normalizer->count; i++)
        compatible |= normalizer->steps[i].kind == NORMALIZER_NFKC ||
                      normalizer->steps[i].kind == NORMALIZER_NFKD;
    size_t count = 0;
    for (size_t at = 0; compatible && at < text.size && count <= text.size;) {
        struct character character = utf8_at(text, at);
        int32_t codes[LONGEST_DECOMPOSITION];
        count += character.size == 1
                     ? 1
                     : (size_t)utf8proc_decompose_char(character.code, codes, LONGEST_DECOMPOSITION,
                                                       UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT, NULL);
        at += character.size;
    }
    return count > text.size;
}

bool normalizer_apply(const struct normalizer *normalizer, struct marked_view *text,
                      struct marked_bytes scratch[2], struct alignment *alignments)
{
    for (size_t i = 0; i < normalizer->count && text->text.size; i++) {
        struct marked_bytes *out = &scratch[i % 2];
        marked_clear(out);
        struct alignment *alignment = alignments ? &alignments[i] : NULL;
        if (alignment)
            alignment->count = 0;
        apply_step(&normalizer->steps[i], &(struct rewriter){*text, out, alignment, 0});
        if (marked_failed(out) || (alignment && alignment->failed))
            return false;
        *text = marked_contents(out);
    }
    return true;
}
