#include "cli/serve/routes/shaping.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>

#define ANY_OBJECT "{\"type\": \"object\"}"
#define MAX_BIASES 4096
#define MAX_BIASED_TEXT 256

/* Takes the text over. */
static void use_format(struct completion *completion, const char *field,
                       clinfer_grammar_syntax syntax, char *text)
{
    struct refusal *refusal = &completion->exchange->refusal;
    struct shaping *shaping = &completion->shaping;
    if (shaping->text)
        refuse_field(refusal, field, "cannot be given together with '%s'", shaping->field);
    if (!text)
        refuse_no_memory(refusal);
    free(shaping->text);
    shaping->field = field;
    shaping->syntax = syntax;
    shaping->text = text;
}

/* TGI also takes a schema's text. */
static void use_schema(struct completion *completion, const char *field, const json_t *schema)
{
    bool any = !schema || json_is_null(schema);
    use_format(completion, field, CLINFER_GRAMMAR_JSON_SCHEMA,
               any                      ? strdup(ANY_OBJECT)
               : json_is_string(schema) ? strdup(json_string_value(schema))
                                        : json_dumps(schema, JSON_COMPACT | JSON_ENCODE_ANY));
}

void shaping_read_format(struct completion *completion, struct fields *fields, const char *name)
{
    const json_t *format = fields_object(fields, name);
    const char *type = json_text_at(format, "type");
    const json_t *value = json_object_get(format, "value");
    const json_t *named = json_object_get(format, "json_schema");
    if (strcmp(type, "regex") == 0 && json_is_string(value))
        use_format(completion, name, CLINFER_GRAMMAR_REGEX, strdup(json_string_value(value)));
    else if (strcmp(type, "json_object") == 0 || strcmp(type, "json") == 0)
        use_schema(completion, name, value ? value : json_object_get(format, "schema"));
    else if (strcmp(type, "json_schema") == 0) {
        const json_t *holder = named ? named : value ? value : format;
        const json_t *schema = json_object_get(holder, "schema");
        if (!schema || json_is_null(schema))
            refuse_field(fields->refusal, name, "has the type json_schema, but no 'schema'");
        use_schema(completion, name, schema);
    } else if (json_object_size(format) && strcmp(type, "text") != 0)
        refuse_field(fields->refusal, name,
                     "must have the type text, json_object or json_schema, or regex and a value");
}

void shaping_read_schema(struct completion *completion, struct fields *fields, const char *name)
{
    const json_t *schema = fields_take(fields, name);
    const char *word = json_string_value(schema);
    if (schema && !json_is_false(schema) && (!word || *word))
        use_schema(completion, name, word && ascii_strcasecmp(word, "json") == 0 ? NULL : schema);
}

static void add_bias(struct completion *completion, int64_t token, float bias)
{
    struct refusal *refusal = &completion->exchange->refusal;
    struct shaping *shaping = &completion->shaping;
    clinfer_generation_options *options = &completion->job.options;
    size_t vocabulary = completion->exchange->language->runner->info->vocabulary_size;
    if ((uint64_t)token >= vocabulary || options->bias_count == MAX_BIASES)
        refuse_field(refusal, "logit_bias", "may have up to %d token ids, each from 0 to %zu",
                     MAX_BIASES, vocabulary - 1);
    else if (!array_reserve(&shaping->biases, &shaping->bias_capacity, options->bias_count + 1,
                            sizeof *shaping->biases))
        refuse_no_memory(refusal);
    else
        shaping->biases[options->bias_count++] = (clinfer_token_bias){(int32_t)token, bias};
    options->biases = shaping->biases;
}

/* As in llama.cpp, a text stands for each of its tokens, and false forbids. */
static void read_bias(struct completion *completion, const char *text, int64_t token,
                      const json_t *value)
{
    struct refusal *refusal = &completion->exchange->refusal;
    float bias =
        json_is_false(value) ? -INFINITY : (float)fmax(-1e30, fmin(json_number_value(value), 1e30));
    if ((!json_is_false(value) && !json_is_number(value)) ||
        (text && strlen(text) > MAX_BIASED_TEXT))
        refuse_field(refusal, "logit_bias", "must give token ids or short texts a number each");
    if (refusal->status)
        return;
    if (!text) {
        add_bias(completion, token, bias);
        return;
    }
    clinfer_tokens tokens = {0};
    clinfer_error error;
    refuse_unless_ok(refusal,
                     clinfer_model_tokenize(completion->exchange->language->runner->model, text,
                                            strlen(text), CLINFER_TOKENIZE_NO_BOS, &tokens, &error),
                     &error);
    for (size_t i = 0; i < tokens.count; i++)
        add_bias(completion, tokens.ids[i], bias);
    clinfer_tokens_free(&tokens);
}

static void read_biases(struct completion *completion, struct fields *fields)
{
    json_t *given = fields_take(fields, "logit_bias"), *value;
    if (given && !json_is_object(given) && !json_is_array(given))
        refuse_field(fields->refusal, "logit_bias", "must be an object, or a list of pairs");
    const char *key;
    json_object_foreach(given, key, value)
    {
        char *end;
        long long token = strtoll(key, &end, 10);
        read_bias(completion, *end || end == key ? key : NULL, token, value);
    }
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *pair = json_array_get(given, i), *token = json_array_get(pair, 0);
        read_bias(completion, json_string_value(token),
                  json_is_integer(token) ? json_integer_value(token) : -1, json_array_get(pair, 1));
    }
}

void shaping_read(struct completion *completion, struct fields *fields)
{
    shaping_read_format(completion, fields, "response_format");
    shaping_read_schema(completion, fields, "json_schema");
    const char *grammar = fields_text(fields, "grammar", "");
    if (*grammar)
        use_format(completion, "grammar", CLINFER_GRAMMAR_GBNF, strdup(grammar));
    read_biases(completion, fields);
}

bool shaping_compile(struct completion *completion)
{
    struct refusal *refusal = &completion->exchange->refusal;
    struct shaping *shaping = &completion->shaping;
    if (refusal->status || (!shaping->text && !completion->turn))
        return !refusal->status;
    clinfer_grammar_options options = {
        .size = sizeof options, .syntax = shaping->syntax, .text = shaping->text};
    clinfer_error error;
    clinfer_status status =
        completion->turn ? clinfer_turn_constrain(completion->turn, shaping->text ? &options : NULL,
                                                  &shaping->grammar, &error)
                         : clinfer_grammar_create(completion->exchange->language->runner->model,
                                                  &options, &shaping->grammar, &error);
    completion->job.options.grammar = shaping->grammar;
    if (status == CLINFER_ERROR_INPUT)
        return refuse_field(refusal, shaping->text ? shaping->field : "tools", "cannot be used: %s",
                            error.why);
    return refuse_unless_ok(refusal, status, &error);
}

void shaping_release(struct shaping *shaping)
{
    clinfer_grammar_free(shaping->grammar);
    free(shaping->text);
    free(shaping->biases);
}
