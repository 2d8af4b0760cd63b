/* The page at /, whose files hold no secret, and the doctor's findings for it, which need a key. */
#include "base/text.h"
#include "cli/commands/doctor_report.h"
#include "cli/serve/routes/routes.h"

#include "api/tools.h"

static const struct {
    const char *name;
    const unsigned char *text;
} files[] = {
#include "cli/serve/page/files.inc"
};

void route_page(struct exchange *exchange)
{
    const char *name = exchange->path[1] ? exchange->path + 1 : "index.html";
    const char *type = text_ends(name, ".js")    ? "text/javascript; charset=utf-8"
                       : text_ends(name, ".css") ? "text/css; charset=utf-8"
                                                 : "text/html; charset=utf-8";
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (strcmp(files[i].name, name) == 0)
            exchange_reply_text(exchange, type, strdup((const char *)files[i].text));
}

/* It tests every driver, so clients get it done once, however often they ask. */
void route_doctor(struct exchange *exchange)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static json_t *report;
    pthread_mutex_lock(&lock);
    if (!report) {
        clinfer_device_options devices = exchange->server->language.runner->devices;
        devices.log = NULL;
        clinfer_diagnosis *diagnosis;
        clinfer_error error;
        if (refuse_unless_ok(&exchange->refusal,
                             clinfer_diagnosis_of_host(&devices, &diagnosis, &error), &error)) {
            json_t *made = doctor_json(diagnosis);
            report = made && clinfer_tools_redact(made) ? json_incref(made) : NULL;
            json_decref(made);
            clinfer_diagnosis_free(diagnosis);
        }
    }
    exchange_reply_json(exchange, json_incref(report));
    pthread_mutex_unlock(&lock);
}
