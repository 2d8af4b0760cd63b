#include "text/tokenizer/normalizer.h"

#include "base/utf8.h"

#include <stdlib.h>
#include <utf8proc.h>

#define LONGEST_DECOMPOSITION 18

void replace_all(struct marked_view text, struct text_view pattern, struct text_view content,
                 struct marked_bytes *out)
{
    for (size_t position = 0; position < text.text.size;) {
        size_t found = view_find(text.text, position, pattern);
        marked_append(out, marked_slice(text, position, found));
        if (found == text.text.size)
            break;
        position = found + pattern.size;
        bytes_append(&out->text, content.data, content.size);
        marked_fill(out, mark_of(marked_slice(text, found, position)));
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
static void normalize_unicode(struct marked_view text, utf8proc_option_t form,
                              struct marked_bytes *out)
{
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
        if (run.text.size == 1) {
            marked_append(out, run);
            continue;
        }
        normal.size = 0;
        out->text.failed |=
            !normalize_run(run.text, form | UTF8PROC_STABLE, &buffer, &normal) || normal.failed;
        if (view_equal(view_of_bytes(&normal), run.text)) {
            marked_append(out, run);
            continue;
        }
        /* A first character that stays as it is may end a token of the template's. */
        size_t kept = view_starts_with(view_of_bytes(&normal), view_slice(run.text, 0, first.size))
                          ? first.size
                          : 0;
        marked_append(out, marked_slice(run, 0, kept));
        bytes_append(&out->text, view_of_bytes(&normal).data + kept, normal.size - kept);
        marked_fill(out, mark_of(run));
    }
    bytes_free(&normal);
    free(buffer.codes);
    free(buffer.sort_keys);
}

static void apply_step(const struct normalizer_step *step, struct marked_view text,
                       struct marked_bytes *out)
{
    static const utf8proc_option_t forms[] = {
        [NORMALIZER_NFC] = UTF8PROC_COMPOSE,
        [NORMALIZER_NFD] = UTF8PROC_DECOMPOSE,
        [NORMALIZER_NFKC] = UTF8PROC_COMPOSE | UTF8PROC_COMPAT,
        [NORMALIZER_NFKD] = UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT,
    };
    if (step->kind == NORMALIZER_PREPEND) {
        marked_append(out, (struct marked_view){.text = step->content});
        marked_append(out, text);
    } else if (step->kind == NORMALIZER_REPLACE) {
        replace_all(text, step->pattern, step->content, out);
    } else {
        normalize_unicode(text, forms[step->kind], out);
    }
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
                      struct marked_bytes scratch[2])
{
    for (size_t i = 0; i < normalizer->count && text->text.size; i++) {
        struct marked_bytes *out = &scratch[i % 2];
        marked_clear(out);
        apply_step(&normalizer->steps[i], *text, out);
        if (marked_failed(out))
            return false;
        *text = marked_contents(out);
    }
    return true;
}
