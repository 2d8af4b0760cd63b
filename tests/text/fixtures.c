#include "tests/text/fixtures.h"

#include "base/file.h"
#include "base/random.h"
#include "base/sizes.h"

struct bytes fixture_read(const char *name)
{
    const char *top = getenv("TOP_SRCDIR");
    struct bytes path = {0}, contents = {0};
    clinfer_error error;
    bytes_printf(&path, "%s/tests/text/%s", top ? top : ".", name);
    require_ok(file_read(path.data, MIB, &contents, &error), &error);
    bytes_free(&path);
    return contents;
}

static json_t *parse_and_free(struct bytes text)
{
    json_t *json = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    require(json);
    bytes_free(&text);
    return json;
}

json_t *fixture_json(const char *name)
{
    return parse_and_free(fixture_read(name));
}

json_t *fixture_parse(const char *text)
{
    struct bytes quoted = {0};
    for (; *text; text++)
        bytes_append(&quoted, *text == '\'' ? "\"" : text, 1);
    return parse_and_free(quoted);
}

static json_t *added_tokens(const json_t *specials, const json_t *recipe, size_t first_id)
{
    json_t *added = json_array();
    for (size_t i = 0; i < json_array_size(specials); i++) {
        const char *name = json_string_value(json_array_get(specials, i));
        json_t *token =
            json_pack("{sIsssbsb}", "id", (json_int_t)first_id + (json_int_t)i, "content", name,
                      "special", strcmp(name, "<think>") != 0, "normalized", false);
        json_object_update(token, json_object_get(json_object_get(recipe, "added"), name));
        json_array_append_new(added, token);
    }
    return added;
}

json_t *fixture_definition(const char *family)
{
    json_t *all = fixture_json("tokenizers.json");
    json_t *definition = json_deep_copy(json_object_get(json_object_get(all, "families"), family));
    require(definition);
    const json_t *vocabulary =
        json_object_get(json_object_get(all, "vocabularies"),
                        json_string_value(json_object_get(definition, "vocabulary")));
    const json_t *tokens = json_object_get(vocabulary, "tokens");
    json_t *ids = json_object(), *model = json_object_get(definition, "model");
    for (size_t id = 0; id < json_array_size(tokens); id++)
        json_object_set_new(ids, json_string_value(json_array_get(tokens, id)),
                            json_integer((json_int_t)id));
    json_object_set_new(model, "vocab", ids);
    json_object_set(model, "merges", json_object_get(vocabulary, "merges"));
    json_object_set_new(definition, "added_tokens",
                        added_tokens(json_object_get(json_object_get(all, "strings"), "specials"),
                                     definition, json_array_size(tokens)));
    json_decref(all);
    return definition;
}

struct tokenizer *fixture_tokenizer(const char *family)
{
    json_t *definition = fixture_definition(family);
    json_t *config = fixture_parse(
        "{'bos_token': '<s>', 'eos_token': {'content': '</s>'}, 'add_bos_token': true}");
    struct tokenizer *tokenizer;
    clinfer_error error;
    require_ok(tokenizer_from_json(definition, config, family, &tokenizer, &error), &error);
    json_decref(definition);
    json_decref(config);
    return tokenizer;
}

void fixture_seeded_string(const json_t *fragments, uint64_t seed, struct bytes *out)
{
    size_t choices = json_array_size(fragments);
    require(choices);
    out->size = 0;
    for (uint64_t count = random_next(&seed) % 24; count; count--) {
        struct text_view fragment =
            view_of_json(json_array_get(fragments, random_next(&seed) % choices));
        bytes_append(out, fragment.data, fragment.size);
    }
}

struct token_list fixture_encode(const struct tokenizer *tokenizer, struct text_view text,
                                 struct encode_options options)
{
    struct token_list tokens = {0};
    clinfer_error error;
    require_ok(tokenizer_encode(tokenizer, text, &options, &tokens, &error), &error);
    return tokens;
}

void expect_pieces(const struct tokenizer *tokenizer, struct token_list tokens, bool each,
                   const char *expected)
{
    struct bytes pieces = {0};
    for (size_t i = 0; i < tokens.count; i++) {
        bool bracketed = each || tokenizer_is_control(tokenizer, tokens.ids[i]);
        bytes_printf(&pieces, bracketed ? "[%.*s]" : "%.*s",
                     VIEW_FORMAT(tokenizer_bytes(tokenizer, tokens.ids[i])));
    }
    assert_string_equal(view_of_bytes(&pieces).data, expected);
    bytes_free(&pieces);
    token_list_free(&tokens);
}

void expect_error(clinfer_status status, const clinfer_error *error, clinfer_status expected,
                  const char *words)
{
    require(status == expected);
    if (!strstr(error->why, words))
        fail_msg("\"%s\" does not say \"%s\"", error->why, words);
}
