#include "cli/serve/intake.h"

#include "base/clock.h"

#include <math.h>
#include <sys/param.h>

/* Half the rate of telephone audio, so that a recording may be sent as it is made. */
#define SLOWEST_BYTES_A_SECOND 8000
/* For what is on its way when the server is told to stop. */
#define LAST_CALL_SECONDS 5
#define LARGEST_UPLOADS_AT_ONCE 8
/* Twice what real text has, so that a larger context can still be filled. */
#define TEXT_BYTES_A_TOKEN 8
/* Memory, in multiples of the longest text. */
#define BODY_SHARE 4
#define VALUES_SHARE 16
#define TOKENIZER_SHARE 24 /* for characters that NFC makes three times as long */
#define JSON_AND_TEMPLATE_SHARE 22
#define JSON_AND_TOKENIZER_SHARE 29

double intake_seconds_left(const struct server *server, double began, size_t size)
{
    double due = began + server->settings->timeout + (double)size / SLOWEST_BYTES_A_SECOND;
    if (server_is_stopping(server))
        due = fmin(due, server->stopped_at + LAST_CALL_SECONDS);
    return due - clock_seconds();
}

static size_t longest_text(const struct server *server)
{
    size_t size =
        MAX(server->settings->body_mib * MIB / BODY_SHARE,
            MAX(server->language.context, server->roster.longest_context) * TEXT_BYTES_A_TOKEN);
    return MIN(size, SIZE_MAX / JSON_AND_TOKENIZER_SHARE);
}

size_t intake_values_limit(const struct server *server)
{
    return VALUES_SHARE * longest_text(server);
}

struct allowance intake_allowance(const struct server *server, size_t held)
{
    size_t unit = longest_text(server);
    return (struct allowance){
        .text = MIN(unit, (JSON_AND_TOKENIZER_SHARE * unit - held) / TOKENIZER_SHARE),
        .template_memory = JSON_AND_TEMPLATE_SHARE * unit - held,
    };
}

bool intake_hold(struct server *server, size_t *held, size_t size, struct refusal *refusal)
{
    if (size <= *held)
        return true;
    size_t limit_mib = (size_t)server->settings->upload_mib * LARGEST_UPLOADS_AT_ONCE;
    size_t more = size - *held, all = server->upload_bytes;
    do
        if (more > limit_mib * MIB - all)
            return refuse(refusal, STATUS_UNAVAILABLE,
                          "all uploads together may have %zu MiB (%d times --max-upload); try "
                          "again later",
                          limit_mib, LARGEST_UPLOADS_AT_ONCE);
    while (!atomic_compare_exchange_weak(&server->upload_bytes, &all, all + more));
    *held = size;
    return true;
}

void intake_release(struct server *server, size_t *held)
{
    server->upload_bytes -= *held;
    *held = 0;
}
