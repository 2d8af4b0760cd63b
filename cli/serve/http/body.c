#include "cli/serve/http/body.h"

#include "cli/serve/intake.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define FORM_BUFFER (1 << 16)
#define MAX_FORM_VALUE (1 << 16)
#define MAX_FORM_FIELDS 256
#define DISCARD_LIMIT (64 * MIB)

static bool make_room(struct http_body *body, size_t size)
{
    struct exchange *exchange = body->exchange;
    bool is_upload = body->kind == BODY_FORM;
    if (size > body->limit)
        return refuse(&exchange->refusal, STATUS_TOO_LARGE,
                      "the request is larger than %zu MiB (%s)", body->limit / MIB,
                      is_upload ? "--max-upload" : "--max-body");
    return !is_upload || intake_hold(exchange->server, &body->held, size, &exchange->refusal);
}

static void drop_content(struct http_body *body)
{
    bytes_free(&body->content);
    if (body->held)
        intake_release(body->exchange->server, &body->held);
}

/* The values of a name that ends in [] are joined by spaces. */
static bool add_to_field(struct http_body *body, const char *name, const char *data, size_t size,
                         bool begins)
{
    struct exchange *exchange = body->exchange;
    const json_t *earlier = json_object_get(exchange->object, name);
    if (begins) {
        body->value.size = 0;
        if (earlier && strstr(name, "[]")) {
            bytes_append(&body->value, json_string_value(earlier), json_string_length(earlier));
            bytes_append(&body->value, " ", 1);
        }
    }
    body->field_count += begins;
    if (body->field_count > MAX_FORM_FIELDS ||
        (body->kind == BODY_FORM && body->value.size + size > MAX_FORM_VALUE))
        return refuse(&exchange->refusal, STATUS_TOO_LARGE,
                      "a form may have %d fields of %d bytes each, and its file in 'file'",
                      MAX_FORM_FIELDS, MAX_FORM_VALUE);
    if (!bytes_append(&body->value, data, size) ||
        json_object_set_new_nocheck(
            exchange->object, name,
            json_stringn_nocheck(body->value.size ? body->value.data : "", body->value.size)) != 0)
        return refuse_no_memory(&exchange->refusal);
    return true;
}

static enum MHD_Result add_part(void *user, enum MHD_ValueKind kind, const char *name,
                                const char *file_name, const char *type, const char *encoding,
                                const char *data, uint64_t offset, size_t size)
{
    (void)kind, (void)file_name, (void)type, (void)encoding;
    struct http_body *body = user;
    struct refusal *refusal = &body->exchange->refusal;
    if (!name)
        refuse(refusal, STATUS_BAD_REQUEST, "a part of the form has no name");
    else if (body->kind == BODY_FIELDS || strcmp(name, "file") != 0)
        add_to_field(body, name, data, size, offset == 0);
    else if (offset != body->content.size)
        refuse_field(refusal, name, "may be given only once");
    else if (!bytes_append(&body->content, data, size))
        refuse_no_memory(refusal);
    else
        body->has_file = true;
    return refusal->status ? MHD_NO : MHD_YES;
}

static bool begin_form(struct http_body *body, struct MHD_Connection *connection)
{
    const char *wanted = MHD_HTTP_POST_ENCODING_MULTIPART_FORMDATA;
    const char *type =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_TYPE);
    if (type && strncasecmp(type, wanted, strlen(wanted)) == 0)
        body->form = MHD_create_post_processor(connection, FORM_BUFFER, add_part, body);
    if (!body->form)
        return refuse(&body->exchange->refusal, STATUS_BAD_MEDIA,
                      "the request must be %s with a boundary, as from curl -F", wanted);
    body->exchange->object = json_object();
    return body->exchange->object || refuse_no_memory(&body->exchange->refusal);
}

bool http_body_begin(struct http_body *body, struct exchange *exchange, enum route_body kind,
                     struct MHD_Connection *connection)
{
    const struct serve_settings *settings = exchange->server->settings;
    *body = (struct http_body){
        .exchange = exchange,
        .kind = kind,
        .connection = connection,
        .limit = (kind == BODY_FORM ? settings->upload_mib : settings->body_mib) * MIB,
    };
    const char *length =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (length && !make_room(body, strtoul(length, NULL, 10)))
        return false;
    const char *encoding =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_ENCODING);
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return refuse(&exchange->refusal, STATUS_BAD_MEDIA, "the body may not be compressed");
    return kind != BODY_FORM || begin_form(body, connection);
}

static bool refuse_form(struct http_body *body)
{
    return refuse(&body->exchange->refusal, STATUS_BAD_REQUEST, "the form is malformed");
}

bool http_body_add(struct http_body *body, const char *data, size_t size)
{
    struct refusal *refusal = &body->exchange->refusal;
    body->received += size;
    if (refusal->status || !make_room(body, body->received))
        drop_content(body);
    else if (body->form && MHD_post_process(body->form, data, size) != MHD_YES)
        refuse_form(body);
    else if ((body->kind == BODY_JSON || body->kind == BODY_FIELDS) &&
             !bytes_append(&body->content, data, size))
        refuse_no_memory(refusal);
    return body->received <= body->limit + DISCARD_LIMIT;
}

/* Only a whole value can be judged, as a piece may end within a character. */
static bool check_fields(struct exchange *exchange)
{
    const char *name;
    json_t *value;
    json_object_foreach(exchange->object, name, value)
    {
        json_t *checked = json_stringn(json_string_value(value), json_string_length(value));
        if (!checked)
            return refuse_field(&exchange->refusal, name, "is not UTF-8");
        json_decref(checked);
    }
    return true;
}

/* curl -d calls JSON a form, so the content decides. */
static bool parse_as_form(struct http_body *body)
{
    struct exchange *exchange = body->exchange;
    const char *text = body->content.size ? body->content.data : "";
    if (text[strspn(text, " \t\r\n")] == '{')
        return false;
    struct MHD_PostProcessor *form =
        MHD_create_post_processor(body->connection, FORM_BUFFER, add_part, body);
    if (!form)
        return false;
    exchange->object = json_object();
    bool is_read = MHD_post_process(form, text, body->content.size) == MHD_YES;
    if (MHD_destroy_post_processor(form) != MHD_YES || !is_read)
        refuse_form(body);
    check_fields(exchange);
    return true;
}

bool http_body_end(struct http_body *body)
{
    struct exchange *exchange = body->exchange;
    if (body->form && MHD_destroy_post_processor(body->form) != MHD_YES)
        refuse_form(body);
    body->form = NULL;
    if (exchange->refusal.status)
        return false;
    if (body->kind == BODY_FORM) {
        exchange->file = body->content.data;
        exchange->file_size = body->content.size;
        return body->has_file ? check_fields(exchange)
                              : refuse_field(&exchange->refusal, "file", "is required");
    }
    if (body->kind == BODY_JSON || (body->kind == BODY_FIELDS && !parse_as_form(body)))
        exchange_parse_json(exchange, body->content.size ? body->content.data : (char[]){""},
                            body->content.size);
    bytes_free(&body->content);
    return !exchange->refusal.status;
}

void http_body_free(struct http_body *body)
{
    if (body->form)
        MHD_destroy_post_processor(body->form);
    drop_content(body);
    bytes_free(&body->value);
}
