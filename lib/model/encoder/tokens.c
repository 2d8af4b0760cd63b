#include "model/encoder/tokens.h"

#include "base/json.h"
#include "base/path.h"
#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"
#include "format/file_kind.h"
#include "text/json_fields.h"

#include <unistd.h>

/* The first ids of fairseq, after which XLM-R's pieces follow, each one later than in its file. */
enum {
    FAIRSEQ_FIRST,
    FAIRSEQ_LAST = 2,
    FAIRSEQ_UNKNOWN,
};

static bool has_file(const struct checkpoint *folder, const char *name)
{
    return access(path_of("%s/%s", folder->path, name).text, F_OK) == 0;
}

static bool has_type(const struct checkpoint *folder, const char *type)
{
    return view_is(text_at(folder->metadata, "model_type"), type);
}

/* It stays mapped as long as the folder is open. */
static clinfer_status map_file(struct checkpoint *folder, const char *name, const char **path,
                               struct text_view *text, clinfer_error *error)
{
    struct mapping file = {0};
    *path = checkpoint_file(folder, name);
    clinfer_status status =
        *path ? checkpoint_map(folder, *path, &file, error) : FAIL_MEMORY(error, folder->path);
    *text = (struct text_view){(const char *)file.data, file.size};
    clinfer_error kind = {0};
    if (status == CLINFER_OK)
        file_kind_explain(*path, file.data, file.size, "a vocabulary", &kind);
    return status == CLINFER_OK ? latch_report(&kind, error) : status;
}

static clinfer_status use_wordpiece(struct encoder_tokenizer *tokenizer,
                                    const struct wordpiece_source *source, clinfer_error *error)
{
    clinfer_status status = wordpiece_create(source, &tokenizer->wordpiece, error);
    if (status != CLINFER_OK)
        return status;
    tokenizer->id_limit = wordpiece_id_limit(tokenizer->wordpiece);
    tokenizer->first = wordpiece_first(tokenizer->wordpiece);
    tokenizer->last = wordpiece_last(tokenizer->wordpiece);
    return CLINFER_OK;
}

static clinfer_status use_definition(struct encoder_tokenizer *tokenizer, json_t *definition,
                                     const json_t *overrides, const char *path,
                                     clinfer_error *error)
{
    const json_t *model = json_object_get(definition, "model");
    const json_t *frame = json_object_get(definition, "post_processor");
    tokenizer->doubles_separator = view_is(text_at(frame, "type"), "RobertaProcessing") ||
                                   json_array_size(json_object_get(frame, "pair")) == 6;
    if (view_is(text_at(model, "type"), "WordPiece") ||
        json_object_get(model, "max_input_chars_per_word"))
        return use_wordpiece(
            tokenizer,
            &(struct wordpiece_source){path, .definition = definition, .overrides = overrides},
            error);
    /* Models that label words are trained with it, and transformers heeds it from there. */
    json_t *splitter = json_object_get(definition, "pre_tokenizer");
    json_t *prefix = json_object_get(overrides, "add_prefix_space");
    if (json_is_boolean(prefix) && view_is(text_at(splitter, "type"), "ByteLevel"))
        json_object_set(splitter, "add_prefix_space", prefix);
    clinfer_status status =
        tokenizer_from_json(definition, overrides, path, &tokenizer->tokenizer, error);
    if (status != CLINFER_OK)
        return status;
    tokenizer->id_limit = tokenizer_count(tokenizer->tokenizer);
    tokenizer->first = tokenizer_bos(tokenizer->tokenizer);
    tokenizer->last = tokenizer_eos(tokenizer->tokenizer);
    if (!tokenizer_adds_bos(tokenizer->tokenizer) || !tokenizer_adds_eos(tokenizer->tokenizer))
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                    "an encoder's post-processor must put one token before a text and one after");
    return CLINFER_OK;
}

/* The tokenizer.json that RoBERTa's older files amount to. NULL when out of memory. */
static json_t *define_roberta(json_t *vocabulary, struct text_view lines)
{
    static const char *const specials[] = {"<s>", "</s>", "<pad>", "<unk>", "<mask>"};
    json_t *merges = json_array(), *added = json_array();
    for (size_t at = text_bom_size(lines.data, lines.size), end; at < lines.size; at = end + 1) {
        end = view_find(lines, at, view_of("\n"));
        struct text_view line = view_slice(lines, at, end);
        line.size -= view_ends_with(line, view_of("\r"));
        if (line.size && !view_starts_with(line, view_of("#version")))
            json_append(&merges, json_from_bytes(line.data, line.size));
    }
    for (size_t i = 0; i < COUNT_OF(specials); i++) {
        json_t *id = json_object_get(vocabulary, specials[i]);
        if (id)
            json_append(&added, json_pack("{s:O, s:s, s:b, s:b}", "id", id, "content", specials[i],
                                          "special", true, "lstrip", i + 1 == COUNT_OF(specials)));
    }
    return json_pack("{s:{s:O, s:o}, s:o, s:{s:s}, s:{s:s, s:[s], s:[s]}}", "model", "vocab",
                     vocabulary, "merges", merges, "added_tokens", added, "pre_tokenizer", "type",
                     "ByteLevel", "post_processor", "type", "RobertaProcessing", "cls", specials[0],
                     "sep", specials[1]);
}

static clinfer_status read_merges(struct checkpoint *folder, json_t **definition, const char **path,
                                  clinfer_error *error)
{
    json_t *vocabulary = NULL;
    struct text_view lines;
    clinfer_status status = map_file(folder, "merges.txt", path, &lines, error);
    if (status == CLINFER_OK)
        status = checkpoint_read_json(folder, "vocab.json", &vocabulary, NULL, error);
    if (status == CLINFER_OK && !(*definition = define_roberta(vocabulary, lines)))
        status = FAIL_MEMORY(error, *path);
    json_decref(vocabulary);
    return status;
}

static clinfer_status read_sentencepiece(struct encoder_tokenizer *tokenizer,
                                         struct checkpoint *folder, clinfer_error *error)
{
    const char *path;
    struct text_view file;
    clinfer_status status = map_file(folder, "sentencepiece.bpe.model", &path, &file, error);
    if (status == CLINFER_OK)
        status = tokenizer_from_sentencepiece(file, path, &tokenizer->tokenizer, error);
    if (status != CLINFER_OK)
        return status;
    tokenizer->id_limit = size_max(tokenizer_count(tokenizer->tokenizer), FAIRSEQ_UNKNOWN) + 1;
    tokenizer->first = FAIRSEQ_FIRST;
    tokenizer->last = FAIRSEQ_LAST;
    tokenizer->doubles_separator = tokenizer->renumbers = true;
    return CLINFER_OK;
}

clinfer_status encoder_tokenizer_read(struct encoder_tokenizer *tokenizer,
                                      struct checkpoint *folder, const json_t *overrides,
                                      clinfer_error *error)
{
    json_t *definition = NULL;
    const char *path;
    clinfer_status status =
        checkpoint_read_json(folder, "tokenizer.json", &definition, &path, error);
    if (status == CLINFER_OK && !definition && has_file(folder, "vocab.json") &&
        has_file(folder, "merges.txt"))
        status = read_merges(folder, &definition, &path, error);
    if (status != CLINFER_OK)
        return status;
    if (definition) {
        status = use_definition(tokenizer, definition, overrides, path, error);
        json_decref(definition);
        return status;
    }
    if (has_type(folder, "xlm-roberta") && has_file(folder, "sentencepiece.bpe.model"))
        return read_sentencepiece(tokenizer, folder, error);
    if (!has_file(folder, "vocab.txt"))
        return FAIL(error, CLINFER_ERROR_INPUT, folder->path,
                    "there is neither tokenizer.json nor vocab.txt, nor RoBERTa's vocab.json and "
                    "merges.txt, nor XLM-R's sentencepiece.bpe.model");
    struct wordpiece_source source = {.overrides = overrides};
    tokenizer->doubles_separator = has_type(folder, "mpnet");
    status = map_file(folder, "vocab.txt", &source.name, &source.lines, error);
    return status == CLINFER_OK ? use_wordpiece(tokenizer, &source, error) : status;
}

void encoder_tokenizer_free(struct encoder_tokenizer *tokenizer)
{
    wordpiece_free(tokenizer->wordpiece);
    tokenizer_free(tokenizer->tokenizer);
}

static bool is_utf8(struct text_view text)
{
    size_t at = 0;
    for (struct character next; at < text.size && (next = utf8_at(text, at)).code >= 0;)
        at += next.size;
    return at == text.size;
}

clinfer_status encoder_tokenize(const struct encoder_tokenizer *tokenizer, struct text_view text,
                                const char *what, struct token_list *tokens,
                                struct span_list *spans, clinfer_error *error)
{
    if (!is_utf8(text))
        return FAIL(error, CLINFER_ERROR_INPUT, what, "it is not UTF-8");
    if (tokenizer->wordpiece)
        return wordpiece_encode(tokenizer->wordpiece, text, tokens, spans)
                   ? CLINFER_OK
                   : FAIL_MEMORY(error, what);
    size_t first = tokens->count;
    clinfer_status status =
        tokenizer_encode_spans(tokenizer->tokenizer, text, tokens, spans, error);
    for (size_t i = first; tokenizer->renumbers && i < tokens->count; i++)
        tokens->ids[i] = tokens->ids[i] == tokenizer_unknown(tokenizer->tokenizer)
                             ? FAIRSEQ_UNKNOWN
                             : tokens->ids[i] + 1;
    return status;
}

/* The strategy longest_first: the shorter text keeps up to half, and the longer takes the rest. */
void frame_cut(const struct encoder_tokenizer *tokenizer, struct token_run texts[2], bool is_pair,
               size_t room)
{
    room -= frame_size(tokenizer, is_pair);
    if (texts[0].count + texts[1].count <= room)
        return;
    size_t shorter = texts[0].count > texts[1].count;
    texts[shorter].count = size_min(texts[shorter].count, room / 2);
    texts[!shorter].count = room - texts[shorter].count;
}

bool frame_append(const struct encoder_tokenizer *tokenizer, const struct token_run texts[2],
                  bool is_pair, struct token_list *out)
{
    size_t end = out->count + texts[0].count + texts[1].count + frame_size(tokenizer, is_pair);
    if (!array_reserve(&out->ids, &out->capacity, end, sizeof *out->ids))
        return false;
    out->ids[out->count++] = tokenizer->first;
    for (size_t part = 0; part < 1U + is_pair; part++) {
        if (part && tokenizer->doubles_separator)
            out->ids[out->count++] = tokenizer->last;
        for (size_t i = 0; i < texts[part].count; i++)
            out->ids[out->count++] = texts[part].ids[i];
        out->ids[out->count++] = tokenizer->last;
    }
    return true;
}
