#include "io/hub/hub.h"

#include "base/clock.h"
#include "base/file.h"

#include <curl/curl.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    STALL_SECONDS = 60,
    MAX_REDIRECTS = 10,
    MAX_FRUITLESS_TRIES = 6,
    MAX_BACKOFF_SECONDS = 8,
    MAX_WAIT_SECONDS = 600, /* the hub counts requests over five minutes */
};

struct transfer {
    struct request *request;
    CURL *curl;
    long long held; /* bytes in the file */
    bool has_token;
    bool has_seen_enough; /* the preview makes the rest of the file needless */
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
    if (ascii_strncasecmp(text, range, strlen(range)) == 0 && digits)
        transfer->range_start = strtoll(digits, NULL, 10);
    if (ascii_strncasecmp(text, limit, strlen(limit)) == 0)
        read_rate_limit(transfer, text + strlen(limit));
    return unit * count;
}

static bool restart(struct transfer *transfer)
{
    transfer->held = transfer->held_at_start = 0;
    if (ftruncate(transfer->request->descriptor, 0) == 0 &&
        lseek(transfer->request->descriptor, 0, SEEK_SET) == 0)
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
    if (transfer->request->size < 0)
        transfer->request->size = transfer->held + length;
    if (transfer->request->size == transfer->held + length)
        return true;
    transfer->problem = "the server sent something of another size than it had listed";
    return false;
}

/* libcurl calls it about once a second even while nothing comes. */
static int tell_progress(void *user, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                         curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const struct transfer *transfer = user;
    const struct request *request = transfer->request;
    clinfer_source_progress progress = {0};
    if (request->file && transfer->body_started)
        progress = (clinfer_source_progress){
            request->file, (uint64_t)transfer->held,
            request->size > 0 ? (uint64_t)request->size : 0,
            .bytes_per_second = (double)(transfer->held - transfer->held_at_start) /
                                (clock_seconds() - transfer->started)};
    return !fetch_progress(request->fetch, progress);
}

static size_t write_body(char *data, size_t unit, size_t count, void *user)
{
    struct transfer *transfer = user;
    const struct request *request = transfer->request;
    size_t size = unit * count;
    if (!transfer->body_started && !begin_body(transfer))
        return 0;
    if (request->limit >= 0 && (long long)size > request->limit - transfer->held) {
        transfer->problem = "the server sent more than it should have";
        restart(transfer);
        return 0;
    }
    if (!file_write(request->descriptor, data, size)) {
        transfer->problem = strerror(errno);
        return 0;
    }
    transfer->held += (long long)size;
    transfer->has_seen_enough = preview_update(request->preview, request->descriptor, false);
    return transfer->has_seen_enough ? 0 : size;
}

static void set_security(CURL *curl, const char *url)
{
    bool secure = ascii_strncasecmp(url, "http://", strlen("http://")) != 0;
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
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, tell_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    set_security(curl, url);
    /* libcurl keeps credentials from any other host, port or scheme that a redirect names. */
    struct path token = hub_token();
    transfer->has_token = *token.text;
    if (transfer->has_token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.text);
    }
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
    transfer->request->fetch->hub_was_reached |= sent > 0;
    if (transfer->has_seen_enough)
        return CURLE_OK;
    if (code == CURLE_OK && !transfer->body_started && !begin_body(transfer))
        return CURLE_WRITE_ERROR;
    /* A body without a stated length ends without an error wherever the connection does. */
    if (code == CURLE_OK && transfer->request->size >= 0 &&
        transfer->held != transfer->request->size)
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
        return transfer->request->fetch->hub_was_reached;
    default:
        /* Without a network, waiting for the first connection would only delay the message. */
        return failed_to_connect(code) && transfer->request->fetch->hub_was_reached;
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

/* False if the wait would be too long, or is cancelled. */
static bool wait_to_retry(const struct transfer *transfer, unsigned fruitless)
{
    struct fetch *fetch = transfer->request->fetch;
    long long asked = requested_wait(transfer);
    if (asked > MAX_WAIT_SECONDS)
        return false;
    unsigned backoff = transfer->status == 416 ? 0 : (1U << fruitless) / 2;
    if (asked)
        log_info(&fetch->logger, "%s: the hub asks to wait %lld s (HTTP %ld)",
                 transfer->request->what.text, asked, transfer->status);
    return fetch_wait(fetch, asked ? (double)asked : fmin(backoff, MAX_BACKOFF_SECONDS));
}

static clinfer_status explain(const struct transfer *transfer, CURLcode code)
{
    const struct request *request = transfer->request;
    const char *what = request->what.text;
    clinfer_error *error = request->fetch->error;
    long status = transfer->status;
    if (request->fetch->cancelled)
        return CLINFER_CANCELLED;
    if (code == CURLE_HTTP_RETURNED_ERROR && status == 404)
        return FAIL(error, CLINFER_ERROR_INPUT, what, "not found on the hub (HTTP 404)");
    if (code == CURLE_HTTP_RETURNED_ERROR && (status == 401 || status == 403)) {
        error_set(error, CLINFER_ERROR_INPUT, what,
                  "it is gated, private or does not exist (HTTP %ld)", status);
        error_hint(error, "check the name; for a gated model, accept its terms on its page and %s",
                   transfer->has_token ? "see that your token may read it" : "set HF_TOKEN");
        return CLINFER_ERROR_INPUT;
    }
    const char *why = *transfer->curl_problem ? transfer->curl_problem : curl_easy_strerror(code);
    if (!request->file && (failed_to_connect(code) || code == CURLE_OPERATION_TIMEDOUT)) {
        request->fetch->unreachable = path_of("%s", why);
        return NOT_HERE;
    }
    error_set(error, CLINFER_ERROR_FAILED, what, "download failed: %s",
              transfer->problem ? transfer->problem : why);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        error_hint(error, "install ca-certificates, or set SSL_CERT_FILE to your network's bundle");
    else if (requested_wait(transfer) > MAX_WAIT_SECONDS)
        error_hint(error, "the hub asks to wait %lld s; the same command then resumes",
                   requested_wait(transfer));
    else if (status == 429)
        error_hint(error, "the hub limits requests; try again later%s",
                   transfer->has_token ? "" : ", or set HF_TOKEN");
    else if (request->file && transfer->held)
        error_hint(error, "%.1f MB are kept; the same command resumes",
                   (double)transfer->held / 1e6);
    return CLINFER_ERROR_FAILED;
}

/* Before libcurl 7.84, two threads may not do this at once. */
static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

clinfer_status http_get(struct request *request)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    struct transfer transfer = {request, curl_easy_init(),
                                .held = lseek(request->descriptor, 0, SEEK_END)};
    if (!transfer.curl)
        return FAIL_MEMORY(request->fetch->error, request->what.text);
    configure(&transfer, path_of("%s%s", hub_endpoint().text, request->resource.text).text);

    CURLcode code = try_once(&transfer);
    long long furthest = 0;
    for (unsigned fruitless = 0; may_pass(&transfer, code); code = try_once(&transfer)) {
        fruitless = transfer.held > furthest ? 0 : fruitless + 1;
        furthest = transfer.held > furthest ? transfer.held : furthest;
        /* Only a file at a fixed commit can be continued. */
        bool start_again = transfer.status == 416 || !request->file;
        if (fruitless == MAX_FRUITLESS_TRIES || (start_again && !restart(&transfer)))
            break;
        log_debug(&request->fetch->logger, "%s: %s; trying again", request->what.text,
                  curl_easy_strerror(code));
        if (!wait_to_retry(&transfer, fruitless))
            break;
    }
    clinfer_status status = code == CURLE_OK ? CLINFER_OK : explain(&transfer, code);
    curl_easy_cleanup(transfer.curl);
    return status;
}
