/* Why a request was not served. The first reason is kept, so a handler can check once. */
#pragma once

#include "cli/support/terminal.h"

#include <clinfer/status.h>

enum http_status {
    STATUS_OK = 200,
    STATUS_NO_CONTENT = 204,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_BAD_METHOD = 405,
    STATUS_TOO_LARGE = 413,
    STATUS_BAD_MEDIA = 415,
    STATUS_UNPROCESSABLE = 422,
    STATUS_TOO_MANY = 429,
    STATUS_CLIENT_GONE = 499, /* as nginx counts it; nobody is there to read it */
    STATUS_FAILED = 500,
    STATUS_UNAVAILABLE = 503,
    STATUS_LIMIT = 600,
};

/* Zeroed means none. */
struct refusal {
    enum http_status status;
    const char *code; /* for programs, such as "invalid_api_key"; or NULL */
    char field[64];   /* of the request; or empty */
    char message[1024];
};

/* All of these return false, for `return refuse(...)`. */
bool refuse(struct refusal *refusal, enum http_status status, const char *format, ...)
    PRINTF_LIKE(3);
/* A bad request, whose message is the field's name and then this. */
bool refuse_field(struct refusal *refusal, const char *field, const char *format, ...)
    PRINTF_LIKE(3);
bool refuse_no_memory(struct refusal *refusal);
bool refuse_gone(struct refusal *refusal);
bool refuse_stopping(struct refusal *refusal);
bool refuse_connection(struct refusal *refusal);
bool refuse_full_queue(struct refusal *refusal);
/* `kind` is "language", for example, and `flag` the option that loads one. */
bool refuse_no_model(struct refusal *refusal, const char *kind, const char *flag);
bool refuse_unknown_model(struct refusal *refusal, const char *name);

/* True for CLINFER_OK. Failures that are not the client's are also reported on stderr. */
bool refuse_unless_ok(struct refusal *refusal, clinfer_status status, const clinfer_error *error);
