#include "text/tokenizer/wordpiece.h"

#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"
#include "text/json_fields.h"
#include "text/tokenizer/definition.h"
#include "text/tokenizer/merger.h"

#include <stdlib.h>
#include <utf8proc.h>

#define LONGEST_WORD 1000 /* characters; the search for pieces is quadratic in it */

struct wordpiece {
    struct arena arena;
    json_t *vocabulary; /* spelling to id */
    size_t id_limit, longest_word;
    struct text_view prefix; /* of a piece that continues a word */
    int32_t first, last, unknown;
    struct added_set raw, normalized;
    bool cleans, spaces_ideographs, strips_accents, lowers;
};

static bool is_ideograph(int32_t code)
{
    static const int32_t ranges[][2] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                        {0x20000, 0x2a6df}, {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf},
                                        {0x2f800, 0x2fa1f}};
    for (size_t i = 0; i < COUNT_OF(ranges) && code >= ranges[i][0]; i++) {
        if (code <= ranges[i][1])
            return true;
    }
    return false;
}

static bool is_noise(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    if (code == '\t' || code == '\n' || code == '\r')
        return false;
    return code == 0xfffd || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_CO;
}

static bool is_punctuation(int32_t code)
{
    if (code < 0x7f)
        return code > ' ' && !character_is_letter(code) && !character_is_digit(code);
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

static void append_folded(const struct wordpiece *wordpiece, int32_t code, struct bytes *out)
{
    enum {
        DOTTED_CAPITAL_I = 0x130, /* the one letter whose lower case is two characters */
        DOT_ABOVE = 0x307,
    };
    int32_t parts[8] = {code};
    utf8proc_ssize_t count = 1;
    if (wordpiece->strips_accents)
        count = utf8proc_decompose_char(code, parts, COUNT_OF(parts), UTF8PROC_DECOMPOSE, NULL);
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        if (wordpiece->strips_accents && utf8proc_category(parts[i]) == UTF8PROC_CATEGORY_MN)
            continue;
        utf8_append(out, wordpiece->lowers ? utf8proc_tolower(parts[i]) : parts[i]);
        if (wordpiece->lowers && parts[i] == DOTTED_CAPITAL_I)
            utf8_append(out, DOT_ABOVE);
    }
}

static struct text_view normalize(const struct wordpiece *wordpiece, struct text_view text,
                                  struct bytes *out, struct alignment *alignment)
{
    out->size = 0;
    for (size_t at = 0; at < text.size;) {
        struct character character = utf8_at(text, at);
        int32_t code = character.code;
        at += character.size;
        size_t before = out->size, gap = wordpiece->spaces_ideographs && is_ideograph(code);
        bytes_append(out, " ", gap);
        if (code >= 0 && !(wordpiece->cleans && is_noise(code)))
            append_folded(wordpiece, wordpiece->cleans && character_is_space(code) ? ' ' : code,
                          out);
        bytes_append(out, " ", gap);
        if (out->size - before != character.size)
            alignment_note(alignment, (struct text_span){at - character.size, at},
                           (struct text_span){before, out->size});
    }
    return view_of_bytes(out);
}

static int32_t find(const struct wordpiece *wordpiece, struct text_view spelling)
{
    const json_t *id = json_object_getn(wordpiece->vocabulary, spelling.data, spelling.size);
    return id ? (int32_t)json_integer_value(id) : NO_TOKEN;
}

struct encoding {
    const struct wordpiece *wordpiece;
    struct token_list *tokens;
    struct span_list *spans; /* or NULL */
    const char *text;
    size_t base; /* in that text, of what was last normalised */
    struct bytes normalized, piece;
    struct alignment alignment;
    bool failed;
};

static void emit_span(struct encoding *encoding, int32_t id, struct text_span span)
{
    encoding->failed |= !token_list_append(encoding->tokens, id) ||
                        (encoding->spans && !span_list_append(encoding->spans, span));
}

/* `part` is of the normalised text. */
static void emit(struct encoding *encoding, int32_t id, struct text_view part)
{
    size_t start = (size_t)(part.data - encoding->normalized.data);
    struct text_span span =
        alignment_trace(&encoding->alignment, (struct text_span){start, start + part.size});
    emit_span(encoding, id,
              (struct text_span){encoding->base + span.start, encoding->base + span.end});
}

/* Emits the longest piece at `start`, and returns where it ends: at `start` if there is none. */
static size_t emit_piece(struct encoding *encoding, struct text_view word, size_t start)
{
    const struct wordpiece *wordpiece = encoding->wordpiece;
    size_t prefix = start ? wordpiece->prefix.size : 0, end = word.size;
    encoding->piece.size = 0;
    bytes_append(&encoding->piece, wordpiece->prefix.data, prefix);
    bytes_append(&encoding->piece, word.data + start, word.size - start);
    for (; end > start && !encoding->piece.failed; end -= utf8_before(word, end).size) {
        int32_t id =
            find(wordpiece, (struct text_view){encoding->piece.data, prefix + end - start});
        if (id != NO_TOKEN) {
            emit(encoding, id, view_slice(word, start, end));
            return end;
        }
    }
    return start;
}

static void emit_word(struct encoding *encoding, struct text_view word)
{
    size_t before = encoding->tokens->count;
    bool known = utf8_count(word) <= encoding->wordpiece->longest_word;
    for (size_t start = 0, end; known && start < word.size; start = end) {
        end = emit_piece(encoding, word, start);
        known = end > start;
    }
    if (known || encoding->failed)
        return;
    if (encoding->spans)
        encoding->spans->count -= encoding->tokens->count - before;
    encoding->tokens->count = before;
    emit(encoding, encoding->wordpiece->unknown, word);
}

static void emit_words(struct encoding *encoding, struct text_view text)
{
    size_t start = 0;
    for (size_t at = 0; at < text.size;) {
        struct character character = utf8_at(text, at);
        size_t next = at + character.size;
        bool alone = is_punctuation(character.code);
        if (alone || character_is_space(character.code)) {
            emit_word(encoding, view_slice(text, start, at));
            emit_word(encoding, view_slice(text, at, alone ? next : at));
            start = next;
        }
        at = next;
    }
    emit_word(encoding, view_slice(text, start, text.size));
}

static void emit_normalized(struct encoding *encoding, struct text_view given)
{
    const struct wordpiece *wordpiece = encoding->wordpiece;
    encoding->base = (size_t)(given.data - encoding->text);
    encoding->alignment.count = 0;
    struct marked_view text = {.text = normalize(wordpiece, given, &encoding->normalized,
                                                 encoding->spans ? &encoding->alignment : NULL)};
    for (size_t at = 0; at < text.text.size;) {
        struct added_match match = added_set_find(&wordpiece->normalized, text, at, true);
        emit_words(encoding, view_slice(text.text, at, match.start));
        if (match.token)
            emit(encoding, match.token->id, view_slice(text.text, match.start, match.end));
        at = match.end;
    }
}

bool wordpiece_encode(const struct wordpiece *wordpiece, struct text_view text,
                      struct token_list *tokens, struct span_list *spans)
{
    struct encoding encoding = {wordpiece, tokens, spans, .text = text.data};
    for (size_t at = 0; at < text.size;) {
        struct added_match match =
            added_set_find(&wordpiece->raw, (struct marked_view){.text = text}, at, true);
        emit_normalized(&encoding, view_slice(text, at, match.start));
        if (match.token)
            emit_span(&encoding, match.token->id, (struct text_span){match.start, match.end});
        at = match.end;
    }
    bool failed = encoding.failed || encoding.normalized.failed || encoding.piece.failed ||
                  encoding.alignment.failed;
    bytes_free(&encoding.normalized);
    bytes_free(&encoding.piece);
    alignment_free(&encoding.alignment);
    return !failed;
}

static bool note_id(struct wordpiece *wordpiece, const json_t *id)
{
    json_int_t value = json_integer_value(id);
    if (!json_is_integer(id) || value < 0 || (size_t)value >= MAX_TOKEN_COUNT)
        return false;
    wordpiece->id_limit = size_max(wordpiece->id_limit, (size_t)value + 1);
    return true;
}

static bool add_token(struct wordpiece *wordpiece, struct added_token token, bool normalized)
{
    struct added_set *set = normalized ? &wordpiece->normalized : &wordpiece->raw;
    struct bytes scratch = {0};
    if (normalized)
        token.spelling = normalize(wordpiece, token.spelling, &scratch, NULL);
    token.spelling.data =
        arena_copy_text(&wordpiece->arena, token.spelling.data, token.spelling.size);
    bool stored = token.spelling.data && !scratch.failed && added_set_append(set, token);
    bytes_free(&scratch);
    return stored;
}

static clinfer_status read_added(struct wordpiece *wordpiece, const struct wordpiece_source *source,
                                 clinfer_error *error)
{
    const json_t *entries = json_object_get(source->definition, "added_tokens");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i), *id = json_object_get(entry, "id");
        struct added_token token = added_token_from_json(entry, (int32_t)json_integer_value(id));
        if (!note_id(wordpiece, id) || !token.spelling.size ||
            token.spelling.size > MAX_ADDED_TOKEN_BYTES)
            return FAIL(error, CLINFER_ERROR_INPUT, source->name, "added token %zu is damaged", i);
        if (!add_token(wordpiece, token, flag_at(entry, "normalized", false)))
            return FAIL_MEMORY(error, source->name);
    }
    return CLINFER_OK;
}

static clinfer_status read_definition(struct wordpiece *wordpiece,
                                      const struct wordpiece_source *source, clinfer_error *error)
{
    static const char *const parts[][2] = {{"model", "WordPiece"},
                                           {"normalizer", "BertNormalizer"},
                                           {"pre_tokenizer", "BertPreTokenizer"}};
    const json_t *model = json_object_get(source->definition, "model");
    const json_t *longest = json_object_get(model, "max_input_chars_per_word");
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct text_view type = text_at(json_object_get(source->definition, parts[i][0]), "type");
        bool implied = i == 0 && !type.size && longest; /* early files give the model no type */
        if (!implied && !view_is(type, parts[i][1]))
            return FAIL(error, CLINFER_ERROR_UNSUPPORTED, source->name,
                        "its %s is '%.*s', and only %s is supported", parts[i][0],
                        VIEW_FORMAT(type), parts[i][1]);
    }
    if (longest)
        wordpiece->longest_word = size_min((size_t)json_integer_value(longest), LONGEST_WORD);
    struct text_view prefix = text_at(model, "continuing_subword_prefix");
    if (prefix.data)
        wordpiece->prefix = (struct text_view){
            arena_copy_text(&wordpiece->arena, prefix.data, prefix.size), prefix.size};
    if (!wordpiece->prefix.data)
        return FAIL_MEMORY(error, source->name);
    wordpiece->vocabulary = json_incref(json_object_get(model, "vocab"));
    for (void *at = json_object_iter(wordpiece->vocabulary); at;
         at = json_object_iter_next(wordpiece->vocabulary, at)) {
        if (!note_id(wordpiece, json_object_iter_value(at)))
            return FAIL(error, CLINFER_ERROR_INPUT, source->name, "token '%.80s' has no valid id",
                        json_object_iter_key(at));
    }
    return read_added(wordpiece, source, error);
}

static clinfer_status read_lines(struct wordpiece *wordpiece, const struct wordpiece_source *source,
                                 clinfer_error *error)
{
    struct text_view text = source->lines;
    wordpiece->vocabulary = json_object();
    for (size_t at = text_bom_size(text.data, text.size); at < text.size;) {
        size_t end = view_find(text, at, view_of("\n"));
        struct text_view line = view_slice(text, at, end);
        line.size -= view_ends_with(line, view_of("\r"));
        if (wordpiece->id_limit == MAX_TOKEN_COUNT)
            return FAIL(error, CLINFER_ERROR_INPUT, source->name,
                        "more than the limit of %zu tokens", MAX_TOKEN_COUNT);
        if (json_object_setn_new_nocheck(wordpiece->vocabulary, line.data, line.size,
                                         json_integer((json_int_t)wordpiece->id_limit++)) != 0)
            return FAIL_MEMORY(error, source->name);
        at = end + 1;
    }
    return CLINFER_OK;
}

static clinfer_status find_special_tokens(struct wordpiece *wordpiece,
                                          const struct wordpiece_source *source,
                                          clinfer_error *error)
{
    const struct {
        const char *key, *usual;
        int32_t *id;
    } specials[] = {
        {"cls_token", "[CLS]", &wordpiece->first},
        {"sep_token", "[SEP]", &wordpiece->last},
        {"unk_token", "[UNK]", &wordpiece->unknown},
        {"pad_token", "[PAD]", NULL},
        {"mask_token", "[MASK]", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(specials); i++) {
        struct text_view spelling = token_at(source->overrides, specials[i].key);
        spelling = spelling.size ? spelling : view_of(specials[i].usual);
        struct added_token token = {.spelling = spelling, .id = find(wordpiece, spelling)};
        if (specials[i].id && token.id == NO_TOKEN)
            return FAIL(error, CLINFER_ERROR_INPUT, source->name,
                        "the vocabulary has no token %.*s", VIEW_FORMAT(spelling));
        if (specials[i].id)
            *specials[i].id = token.id;
        if (token.id != NO_TOKEN && !add_token(wordpiece, token, false))
            return FAIL_MEMORY(error, source->name);
    }
    return CLINFER_OK;
}

static void read_flags(struct wordpiece *wordpiece, const struct wordpiece_source *source)
{
    const json_t *own = json_object_get(source->definition, "normalizer");
    const json_t *overrides = source->overrides;
    wordpiece->cleans = flag_at(own, "clean_text", true);
    wordpiece->lowers = flag_at(overrides, "do_lower_case", flag_at(own, "lowercase", true));
    wordpiece->strips_accents =
        flag_at(overrides, "strip_accents", flag_at(own, "strip_accents", wordpiece->lowers));
    wordpiece->spaces_ideographs =
        flag_at(overrides, "tokenize_chinese_chars", flag_at(own, "handle_chinese_chars", true));
}

clinfer_status wordpiece_create(const struct wordpiece_source *source, struct wordpiece **wordpiece,
                                clinfer_error *error)
{
    *wordpiece = NULL;
    struct wordpiece *made = malloc(sizeof *made);
    if (!made)
        return FAIL_MEMORY(error, source->name);
    *made = (struct wordpiece){.prefix = view_of("##"), .longest_word = 100};
    read_flags(made, source);
    clinfer_status status =
        (source->definition ? read_definition : read_lines)(made, source, error);
    if (status == CLINFER_OK)
        status = find_special_tokens(made, source, error);
    if (status == CLINFER_OK && !(added_set_index(&made->raw, &made->arena) &&
                                  added_set_index(&made->normalized, &made->arena)))
        status = FAIL_MEMORY(error, source->name);
    if (status == CLINFER_OK)
        *wordpiece = made;
    else
        wordpiece_free(made);
    return status;
}

void wordpiece_free(struct wordpiece *wordpiece)
{
    if (!wordpiece)
        return;
    json_decref(wordpiece->vocabulary);
    added_set_free(&wordpiece->raw);
    added_set_free(&wordpiece->normalized);
    arena_free(&wordpiece->arena);
    free(wordpiece);
}

size_t wordpiece_id_limit(const struct wordpiece *wordpiece)
{
    return wordpiece->id_limit;
}

int32_t wordpiece_first(const struct wordpiece *wordpiece)
{
    return wordpiece->first;
}

int32_t wordpiece_last(const struct wordpiece *wordpiece)
{
    return wordpiece->last;
}
