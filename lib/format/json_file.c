#include "format/json_file.h"

#include "base/json_parse.h"
#include "base/mapping.h"
#include "base/sizes.h"
#include "base/text.h"
#include "base/watch.h"
#include "format/file_kind.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_JSON_BYTES (256 * MIB)

/* Python writes Infinity, which JSON lacks, so it is read as a huge number. */
static json_t *parse_with_infinity(const char *text, size_t size, json_error_t *problem)
{
    static const char word[8] = "Infinity", number[8] = "1e308   ";
    char *copy = malloc(size);
    if (!copy)
        return NULL;
    memcpy(copy, text, size);
    bool quoted = false;
    for (size_t at = 0; at + sizeof word <= size; at += quoted && copy[at] == '\\' ? 2 : 1) {
        quoted ^= copy[at] == '"';
        if (!quoted && memcmp(copy + at, word, sizeof word) == 0)
            memcpy(copy + at, number, sizeof number);
    }
    json_t *parsed = json_parse(copy, size, JSON_ALLOW_NUL, problem);
    free(copy);
    return parsed;
}

clinfer_status json_file_parse(const char *path, const char *text, size_t size, json_type type,
                               json_t **object, clinfer_error *error)
{
    if (file_kind_explain(path, text, size, "a JSON file", error))
        return CLINFER_ERROR_INPUT;
    if (size > MAX_JSON_BYTES)
        return FAIL(error, CLINFER_ERROR_INPUT, path, "larger than the limit of %zu MiB for JSON",
                    MAX_JSON_BYTES / MIB);
    size_t mark = text_bom_size(text, size);
    text += mark;
    size -= mark;
    json_error_t problem;
    json_t *parsed = json_parse(text, size, JSON_ALLOW_NUL, &problem);
    /* transformers writes "no limit" as the integer 10^30. */
    if (!parsed && json_error_code(&problem) == json_error_numeric_overflow)
        parsed = json_parse(text, size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    if (!parsed && strstr(problem.text, "Infinity"))
        parsed = parse_with_infinity(text, size, &problem);
    if (parsed && json_typeof(parsed) == type) {
        *object = parsed;
        return CLINFER_OK;
    }
    if (parsed) {
        json_decref(parsed);
        return FAIL(error, CLINFER_ERROR_INPUT, path, "not a JSON %s",
                    type == JSON_ARRAY ? "list" : "object");
    }
    if (json_ran_out(parsed, &problem))
        return FAIL_MEMORY(error, path);
    if (json_error_code(&problem) == json_error_premature_end_of_input)
        return file_truncated(path, size, "its JSON", error);
    return FAIL(error, CLINFER_ERROR_INPUT, path, "invalid JSON on line %d: %s", problem.line,
                problem.text);
}

static clinfer_status read_as(const char *path, bool required, json_type type, json_t **object,
                              clinfer_error *error)
{
    *object = NULL;
    if (!required && access(path, F_OK) != 0 && errno == ENOENT)
        return CLINFER_OK;
    struct mapping file;
    clinfer_status status = file_map(path, &file, error);
    if (status == CLINFER_OK)
        status = json_file_parse(path, (const char *)file.data, file.size, type, object, error);
    if (status == CLINFER_OK && (status = watch_check(file.data, error)) != CLINFER_OK) {
        json_decref(*object);
        *object = NULL;
    }
    file_unmap(&file);
    return status;
}

clinfer_status json_file_read(const char *path, bool required, json_t **object,
                              clinfer_error *error)
{
    return read_as(path, required, JSON_OBJECT, object, error);
}

clinfer_status json_file_read_list(const char *path, json_t **list, clinfer_error *error)
{
    return read_as(path, false, JSON_ARRAY, list, error);
}
