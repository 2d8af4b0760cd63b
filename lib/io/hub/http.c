#include "io/hub/http.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"
#include "io/hub/places.h"
#include "io/hub/preview.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_DESCRIPTION_BYTES (64LL << 20)

enum {
    STALL_SECONDS = 60,
    MAX_REDIRECTS = 10,
    MAX_FRUITLESS_TRIES = 6,
    MAX_BACKOFF_SECONDS = 8,
    MAX_WAIT_SECONDS = 600, /* the hub counts requests over five minutes */
};

static bool hub_was_reached;

/* One body on its way into a file. */
struct transfer {
    const char *label; /* of the progress bar; NULL for none */
    int descriptor;
    long long size, limit;   /* -1 if unknown */
    long long held;          /* bytes in the file */
    struct preview *preview; /* may be NULL */
    bool only_preview;
    struct path *unreachable; /* unless NULL, takes the cause of a failure to connect */

    CURL *curl;
    bool has_token;
    /* Of the latest try. */
    long status;
    long long range_start, held_at_start;
    long long limit_resets; /* in so many seconds, says RateLimit; -1 if it has requests left */
    bool body_started;
    double started;
    const char *problem; /* ours, as opposed to libcurl's */
    char curl_problem[CURL_ERROR_SIZE];
};

/* RateLimit: "api";r=0;t=55 has the requests that are left, and the seconds until there are more.
 */
static void read_rate_limit(struct transfer *transfer, char *text)
{
    long long left = -1, seconds = -1;
    char *rest;
    for (char *item = strtok_r(text, ";, ", &rest); item; item = strtok_r(NULL, ";, ", &rest)) {
        if (*item == '"')
            left = seconds = -1;
        else if (strncmp(item, "r=", 2) == 0 || strncmp(item, "t=", 2) == 0)
            *(*item == 'r' ? &left : &seconds) = strtoll(item + 2, NULL, 10);
        if (left == 0 && seconds > transfer->limit_resets)
            transfer->limit_resets = seconds;
    }
}

static size_t read_header(char *line, size_t unit, size_t count, void *user)
{
    struct transfer *transfer = user;
    static const char range[] = "content-range:", limit[] = "ratelimit:";
    char text[512];
    snprintf(text, sizeof text, "%.*s", (int)(unit * count), line);
    const char *digits = strpbrk(text, "0123456789");
    if (strncasecmp(text, range, strlen(range)) == 0 && digits)
        transfer->range_start = strtoll(digits, NULL, 10);
    if (strncasecmp(text, limit, strlen(limit)) == 0)
        read_rate_limit(transfer, text + strlen(limit));
    return unit * count;
}

static bool restart(struct transfer *transfer)
{
    transfer->held = transfer->held_at_start = 0;
    if (ftruncate(transfer->descriptor, 0) == 0)
        return true;
    transfer->problem = strerror(errno);
    return false;
}

static bool begin_body(struct transfer *transfer)
{
    transfer->body_started = true;
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status == 200 && !restart(transfer))
        return false;
    if (status != 200 && (status != 206 || transfer->range_start != transfer->held)) {
        transfer->problem = "the server sent something other than the part asked for";
        return false;
    }
    curl_off_t length = -1;
    curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (length < 0 || length > LLONG_MAX - transfer->held)
        return true;
    if (transfer->size < 0)
        transfer->size = transfer->held + length;
    if (transfer->size == transfer->held + length)
        return true;
    transfer->problem = "the server sent something of another size than it had listed";
    return false;
}

static void show_progress(const struct transfer *transfer)
{
    if (!transfer->label || transfer->size <= 0)
        return;
    double rate =
        (double)(transfer->held - transfer->held_at_start) / (clock_seconds() - transfer->started);
    char detail[64];
    snprintf(detail, sizeof detail, "of %.1f MB, %.1f MB/s", (double)transfer->size / 1e6,
             rate / 1e6);
    progress_show(transfer->label, (double)transfer->held / (double)transfer->size, detail);
}

/* Whether the preview makes the rest of the file needless. */
static bool has_seen_enough(const struct transfer *transfer)
{
    const struct preview *preview = transfer->preview;
    return preview && (preview->status != CLINFER_OK || (transfer->only_preview && preview->done));
}

static size_t write_body(char *data, size_t unit, size_t count, void *user)
{
    struct transfer *transfer = user;
    size_t size = unit * count;
    if (!transfer->body_started && !begin_body(transfer))
        return 0;
    if (transfer->limit >= 0 && (long long)size > transfer->limit - transfer->held) {
        transfer->problem = "the server sent more than it should have";
        restart(transfer);
        return 0;
    }
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(transfer->descriptor, data + done, size - done, transfer->held);
        if (written < 0) {
            transfer->problem = strerror(errno);
            return 0;
        }
        done += (size_t)written;
        transfer->held += written;
    }
    show_progress(transfer);
    if (transfer->preview)
        preview_update(transfer->preview, transfer->descriptor, false);
    return has_seen_enough(transfer) ? 0 : size;
}

/* libcurl keeps credentials from any other host, port or scheme that a redirect names. */
static bool set_token(CURL *curl)
{
    char token[1024];
    if (!find_token(token, sizeof token))
        return false;
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    return true;
}

static void set_security(CURL *curl, const char *url)
{
    bool secure = strncasecmp(url, "http://", strlen("http://")) != 0;
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, secure ? "https" : "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS,
                     (long)(CURLPROTO_HTTPS | (secure ? 0 : CURLPROTO_HTTP)));
#endif
    curl_easy_setopt(curl, CURLOPT_DEFAULT_PROTOCOL, "https");
    /* The curl program reads these variables, but the library does not. */
    const char *bundle = variable_text("SSL_CERT_FILE"), *folder = variable_text("SSL_CERT_DIR");
    bundle = bundle ? bundle : variable_text("CURL_CA_BUNDLE");
    if (bundle)
        curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    if (folder)
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
}

static void configure(struct transfer *transfer, const char *url)
{
    CURL *curl = transfer->curl;
    const char *patience = variable_text("HF_HUB_DOWNLOAD_TIMEOUT");
    long seconds = patience ? strtol(patience, NULL, 10) : 0;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds > 0 ? seconds : (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->curl_problem);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, read_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, write_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    set_security(curl, url);
    transfer->has_token = set_token(curl);
}

static CURLcode try_once(struct transfer *transfer)
{
    char range[32];
    snprintf(range, sizeof range, "%lld-", transfer->held);
    curl_easy_setopt(transfer->curl, CURLOPT_RANGE, transfer->held ? range : NULL);
    transfer->held_at_start = transfer->held;
    transfer->range_start = transfer->limit_resets = -1;
    transfer->body_started = false;
    transfer->started = clock_seconds();
    *transfer->curl_problem = '\0';
    CURLcode code = curl_easy_perform(transfer->curl);
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    long sent = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_REQUEST_SIZE, &sent);
    hub_was_reached |= sent > 0;
    if (has_seen_enough(transfer))
        return CURLE_OK;
    if (code == CURLE_OK && !transfer->body_started && !begin_body(transfer))
        return CURLE_WRITE_ERROR;
    /* A body without a stated length ends without an error wherever the connection does. */
    if (code == CURLE_OK && transfer->size >= 0 && transfer->held != transfer->size)
        return CURLE_PARTIAL_FILE;
    return code;
}

static bool failed_to_connect(CURLcode code)
{
    return code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
           code == CURLE_COULDNT_RESOLVE_PROXY || code == CURLE_SSL_CONNECT_ERROR;
}

static bool may_pass(const struct transfer *transfer, CURLcode code)
{
    switch (code) {
    case CURLE_HTTP_RETURNED_ERROR:
        return transfer->status == 408 || transfer->status == 416 || transfer->status == 429 ||
               transfer->status >= 500;
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return true;
    case CURLE_OPERATION_TIMEDOUT:
        return hub_was_reached;
    default:
        /* Without a network, waiting for the first connection would only delay the message. */
        return failed_to_connect(code) && hub_was_reached;
    }
}

/* The seconds that the latest answer asks to wait, or 0. */
static long long requested_wait(const struct transfer *transfer)
{
    /* The hub rounds its seconds down. */
    if (transfer->status == 429 && transfer->limit_resets >= 0)
        return transfer->limit_resets + (transfer->limit_resets < MAX_WAIT_SECONDS);
    curl_off_t seconds = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &seconds);
    return transfer->status >= 400 && seconds > 0 ? seconds : 0;
}

/* False if the wait would be too long. */
static bool wait_to_retry(const struct transfer *transfer, unsigned fruitless, const char *what)
{
    long long asked = requested_wait(transfer);
    if (asked > MAX_WAIT_SECONDS)
        return false;
    unsigned backoff = transfer->status == 416 ? 0 : (1U << fruitless) / 2;
    if (asked)
        report_note("%s: the hub asks to wait %lld s (HTTP %ld)", what, asked, transfer->status);
    sleep(asked ? (unsigned)asked : backoff < MAX_BACKOFF_SECONDS ? backoff : MAX_BACKOFF_SECONDS);
    return true;
}

static int report_refusal(const struct transfer *transfer, const char *what)
{
    if (transfer->status == 404)
        return report_failure(EXIT_USAGE, what, "not found on the hub (HTTP 404)");
    report_failure(EXIT_USAGE, what, "it is gated, private or does not exist (HTTP %ld)",
                   transfer->status);
    report_hint("check the name; for a gated model, accept its terms on its page and %s",
                transfer->has_token ? "see that your token may read it" : "set HF_TOKEN");
    return EXIT_USAGE;
}

static int report_problem(const struct transfer *transfer, CURLcode code, const char *what)
{
    long status = transfer->status;
    if (code == CURLE_HTTP_RETURNED_ERROR && (status == 401 || status == 403 || status == 404))
        return report_refusal(transfer, what);
    const char *why = *transfer->curl_problem ? transfer->curl_problem : curl_easy_strerror(code);
    if (transfer->unreachable && (failed_to_connect(code) || code == CURLE_OPERATION_TIMEDOUT)) {
        *transfer->unreachable = path_of("%s", why);
        return HUB_UNREACHABLE;
    }
    report_failure(EXIT_FAILED, what, "download failed: %s",
                   transfer->problem ? transfer->problem : why);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        report_hint("install ca-certificates, or set SSL_CERT_FILE to your network's bundle");
    else if (requested_wait(transfer) > MAX_WAIT_SECONDS)
        report_hint("the hub asks to wait %lld s; the same command then resumes",
                    requested_wait(transfer));
    else if (status == 429)
        report_hint("the hub limits requests; try again later%s",
                    transfer->has_token ? "" : ", or set HF_TOKEN");
    else if (transfer->label && transfer->held)
        report_hint("%.1f MB are kept; the same command resumes", (double)transfer->held / 1e6);
    return EXIT_FAILED;
}

/* `resource` follows the endpoint; `what` is what errors call it. */
static int fetch(struct transfer *transfer, const char *resource, const char *what)
{
    transfer->curl = curl_easy_init();
    if (!transfer->curl)
        return report_no_memory();
    configure(transfer, path_of("%s%s", hub_endpoint().text, resource).text);

    CURLcode code = try_once(transfer);
    long long furthest = 0;
    for (unsigned fruitless = 0; may_pass(transfer, code); code = try_once(transfer)) {
        fruitless = transfer->held > furthest ? 0 : fruitless + 1;
        furthest = transfer->held > furthest ? transfer->held : furthest;
        /* Only a file at a fixed commit can be continued. */
        bool start_again = transfer->status == 416 || !transfer->label;
        if (fruitless == MAX_FRUITLESS_TRIES || (start_again && !restart(transfer)))
            break;
        report_debug("%s: %s; trying again", what, curl_easy_strerror(code));
        if (!wait_to_retry(transfer, fruitless, what))
            break;
    }
    progress_clear();
    int status = code == CURLE_OK ? EXIT_DONE : report_problem(transfer, code, what);
    curl_easy_cleanup(transfer->curl);
    return status;
}

int http_describe(const struct hub_name *name, json_t **description, struct path *why)
{
    const char *repository = name->repository;
    *description = NULL;
    struct transfer transfer = {
        .descriptor = memfd_create("description", MFD_CLOEXEC),
        .size = -1,
        .limit = MAX_DESCRIPTION_BYTES,
        .unreachable = why,
    };
    if (transfer.descriptor < 0)
        return report_failure(EXIT_FAILED, repository, "%s", strerror(errno));
    struct path resource =
        path_of("api/models/%s%s%s?blobs=true", repository, *name->revision ? "/revision/" : "",
                percent_encoded(name->revision, "").text);
    int status =
        fetch(&transfer, resource.text,
              path_of("%s%s%s", repository, *name->revision ? "@" : "", name->revision).text);
    FILE *stream = fdopen(transfer.descriptor, "r");
    if (!stream) {
        close(transfer.descriptor);
        return report_no_memory();
    }
    if (!status)
        *description = json_loadf(stream, 0, NULL);
    fclose(stream);
    return status;
}

static int complete(const struct hub_file *file, int descriptor, bool only_preview)
{
    struct transfer transfer = {
        .label = text_file_name(file->name),
        .descriptor = descriptor,
        .size = file->size,
        .limit = file->size,
        .held = lseek(descriptor, 0, SEEK_END),
        .preview = file->preview,
        .only_preview = only_preview,
    };
    if (file->preview)
        preview_update(file->preview, descriptor, true);
    int status = EXIT_DONE;
    if (!has_seen_enough(&transfer) && !(transfer.held > 0 && transfer.held == file->size)) {
        if (transfer.held > 0 && !file->was_previewed)
            report_note("resuming %s after %.1f MB", file->name, (double)transfer.held / 1e6);
        struct path resource = path_of("%s/resolve/%s/%s", file->repository, file->commit,
                                       percent_encoded(file->name, "/").text);
        status =
            fetch(&transfer, resource.text, path_of("%s/%s", file->repository, file->name).text);
    }
    return status || !file->preview ? status : preview_finish(file->preview, descriptor);
}

int http_download_start(const struct hub_file *file, int descriptor)
{
    return complete(file, descriptor, true);
}

/* Empties a file that turns out not to be `sound`. */
static int complete_and_check(const struct hub_file *file, int descriptor, struct digest *sha256,
                              bool *sound)
{
    *sound = true;
    int status = complete(file, descriptor, false);
    if (status)
        return status;
    if (!digest_of(descriptor, DIGEST_SHA256, text_file_name(file->name), sha256))
        return report_failure(EXIT_FAILED, file->name, "%s", strerror(errno));
    *sound = !digest_is(file->hash, DIGEST_SHA256) || strcasecmp(file->hash, sha256->text) == 0;
    if (!*sound && ftruncate(descriptor, 0) != 0)
        return report_failure(EXIT_FAILED, file->name, "%s", strerror(errno));
    return EXIT_DONE;
}

int http_download(const struct hub_file *file, int descriptor, struct digest *sha256)
{
    bool resumed = lseek(descriptor, 0, SEEK_END) > 0, sound;
    int status = complete_and_check(file, descriptor, sha256, &sound);
    /* A power cut can leave a part with its length but not its bytes. */
    if (!status && !sound && resumed) {
        report_note("%s is damaged; starting again", file->name);
        status = complete_and_check(file, descriptor, sha256, &sound);
    }
    if (status || sound)
        return status;
    report_failure(EXIT_FAILED, path_of("%s/%s", file->repository, file->name).text,
                   "download failed: its SHA-256 is not the one that the hub lists");
    report_hint("try again; if it stays so, check HF_ENDPOINT and your proxy");
    return EXIT_FAILED;
}
