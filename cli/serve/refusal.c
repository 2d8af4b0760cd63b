#include "cli/serve/refusal.h"

#include "base/text.h"
#include "cli/support/report.h"

bool refuse(struct refusal *refusal, enum http_status status, const char *format, ...)
{
    if (refusal->status)
        return false;
    refusal->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->message, sizeof refusal->message, format, arguments);
    va_end(arguments);
    return false;
}

bool refuse_field(struct refusal *refusal, const char *field, const char *format, ...)
{
    if (refusal->status)
        return false;
    char why[sizeof refusal->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    snprintf(refusal->field, sizeof refusal->field, "%s", field);
    return refuse(refusal, STATUS_BAD_REQUEST, "'%s' %s", refusal->field, why);
}

bool refuse_no_memory(struct refusal *refusal)
{
    return refuse(refusal, STATUS_UNAVAILABLE, "the server is out of memory");
}

bool refuse_gone(struct refusal *refusal)
{
    return refuse(refusal, STATUS_CLIENT_GONE, "the client closed its connection");
}

bool refuse_stopping(struct refusal *refusal)
{
    return refuse(refusal, STATUS_UNAVAILABLE, "the server is stopping");
}

bool refuse_connection(struct refusal *refusal)
{
    return refuse(refusal, STATUS_UNAVAILABLE,
                  "there are too many connections (--max-connections); try again later");
}

bool refuse_full_queue(struct refusal *refusal)
{
    return refuse(refusal, STATUS_TOO_MANY, "the queue is full (--max-queue); try again later");
}

bool refuse_no_model(struct refusal *refusal, const char *kind, const char *flag)
{
    refusal->code = "model_not_found";
    return refuse(refusal, STATUS_NOT_FOUND, "this server has no %s model; start it with %s", kind,
                  flag);
}

bool refuse_unknown_model(struct refusal *refusal, const char *name)
{
    refusal->code = "model_not_found";
    return refuse(refusal, STATUS_NOT_FOUND,
                  "there is no model '%.200s'; /v1/models lists those that are here", name);
}

bool refuse_unless_ok(struct refusal *refusal, clinfer_status status, const clinfer_error *error)
{
    if (status == CLINFER_OK)
        return true;
    if (status == CLINFER_CANCELLED)
        return refuse_gone(refusal);
    bool clients = status == CLINFER_ERROR_INPUT || status == CLINFER_ERROR_UNSUPPORTED;
    if (!clients)
        report_status(status, error);
    /* Where the server keeps its files is no business of a client's. */
    const char *what = text_file_name(error->what);
    return refuse(refusal, clients ? STATUS_BAD_REQUEST : STATUS_FAILED, "%s: %s",
                  *what ? what : error->what, error->why);
}
