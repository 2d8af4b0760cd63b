#include "cli/serve/exchange.h"

#include "cli/input.h"

#include <stdlib.h>
#include <string.h>

/* Nine digits tell any two floats apart. */
#define JSON_STYLE (JSON_COMPACT | JSON_REAL_PRECISION(9))

void exchange_reply_text(struct exchange *exchange, const char *type, char *text)
{
    free(exchange->reply);
    exchange->reply = text;
    exchange->reply_size = text ? strlen(text) : 0;
    exchange->reply_type = type;
}

void exchange_reply_json(struct exchange *exchange, json_t *value)
{
    exchange_reply_text(exchange, "application/json", json_dumps(value, JSON_STYLE));
    json_decref(value);
}

void exchange_write_event(FILE *out, json_t *value)
{
    fputs("data: ", out);
    if (json_dumpf(value, out, JSON_STYLE) != 0)
        fputs("{\"error\":\"the server is out of memory\"}", out);
    fputs("\n\n", out);
    json_decref(value);
}

enum http_status exchange_status(const struct exchange *exchange)
{
    enum http_status status = exchange->refusal.status;
    if (status == STATUS_BAD_REQUEST && exchange->dialect == DIALECT_TGI)
        return STATUS_UNPROCESSABLE;
    return status ? status : STATUS_OK;
}

json_t *exchange_error_json(const struct exchange *exchange)
{
    const struct refusal *refusal = &exchange->refusal;
    json_t *message = json_from_text(refusal->message);
    bool failed = refusal->status >= STATUS_FAILED, full = refusal->status == STATUS_TOO_MANY;
    if (exchange->dialect == DIALECT_WHISPER_CPP)
        return json_pack("{s:o}", "error", message);
    if (exchange->dialect == DIALECT_TGI) {
        full |= refusal->status == STATUS_UNAVAILABLE;
        const char *type = failed ? "generation" : "validation";
        return json_pack("{s:o, s:s}", "error", message, "error_type", full ? "overloaded" : type);
    }
    const char *type = failed ? "server_error" : "invalid_request_error";
    return json_pack("{s:{s:o, s:s, s:o?, s:s?}}", "error", "message", message, "type",
                     full ? "rate_limit_error" : type, "param",
                     *refusal->field ? json_from_text(refusal->field) : NULL, "code",
                     refusal->code);
}

bool exchange_parse_json(struct exchange *exchange, const char *body, size_t size)
{
    size_t skipped = size >= strlen(UTF8_BOM) && memcmp(body, UTF8_BOM, strlen(UTF8_BOM)) == 0
                         ? strlen(UTF8_BOM)
                         : 0;
    json_error_t problem;
    exchange->object = json_loadb(body + skipped, size - skipped, 0, &problem);
    if (!exchange->object && json_error_code(&problem) == json_error_null_character)
        return refuse(&exchange->refusal, STATUS_BAD_REQUEST, "a text may not contain \\u0000");
    if (!exchange->object)
        return refuse(&exchange->refusal, STATUS_BAD_REQUEST,
                      "the body is not JSON: %s (line %d, column %d)", problem.text, problem.line,
                      problem.column);
    return json_is_object(exchange->object) ||
           refuse(&exchange->refusal, STATUS_BAD_REQUEST, "the body must be a JSON object");
}
