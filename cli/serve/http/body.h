/* Receiving the body of a request: JSON, a multipart form with one file, or a form of texts. */
#pragma once

#include "base/bytes.h"
#include "cli/serve/routes/routes.h"

#include <microhttpd.h>

/* Zeroed means not begun. Problems go to the exchange's refusal. */
struct http_body {
    struct exchange *exchange;
    enum route_body kind;
    size_t limit, received;
    size_t held;          /* of the memory for uploads */
    struct bytes content; /* the JSON, or the form's file */
    struct MHD_Connection *connection;
    struct MHD_PostProcessor *form;
    struct bytes value; /* of the form's field that is arriving */
    size_t field_count;
    bool has_file;
};

/* Looks only at the headers. */
bool http_body_begin(struct http_body *body, struct exchange *exchange, enum route_body kind,
                     struct MHD_Connection *connection);
/* False once so much has come past the limit that reading on to refuse it is not worthwhile. */
bool http_body_add(struct http_body *body, const char *data, size_t size);
/* Sets the exchange's `object` and `file`, which lasts until http_body_free. */
bool http_body_end(struct http_body *body);
void http_body_free(struct http_body *body);
