#include "cli/serve/wyoming/wyoming.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/sizes.h"
#include "cli/serve/intake.h"
#include "cli/serve/sockets.h"
#include "cli/serve/wyoming/session.h"
#include "cli/support/report.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_SIZE (1 << 16)
#define PAUSE_WITHOUT_FILES_MILLISECONDS 100

/* The data follows the line, since the reference reader takes only short lines. */
bool session_send(struct session *session, const char *type, json_t *data, const void *payload,
                  size_t size)
{
    struct bytes text = {0}, event = {0};
    event.failed = !json_write(&text, data, JSON_COMPACT);
    bytes_printf(&event, "{\"type\":\"%s\",\"data_length\":%zu,\"payload_length\":%zu}\n", type,
                 text.size, size);
    bytes_append(&event, text.data, text.size);
    bool sent = bytes_append(&event, payload, size)
                    ? file_write(session->socket, event.data, event.size)
                    : refuse_no_memory(&session->refusal);
    bytes_free(&event);
    bytes_free(&text);
    return sent || refuse_gone(&session->refusal);
}

bool session_hold(struct session *session, size_t *held, size_t size)
{
    unsigned limit = session->server->settings->upload_mib;
    if (size > limit * MIB)
        return refuse(&session->refusal, STATUS_TOO_LARGE,
                      "the audio is larger than %u MiB (--max-upload)", limit);
    return intake_hold(session->server, held, size, &session->refusal);
}

static void on_ping(struct session *session, const struct wyoming_event *event)
{
    session_send(session, "pong", json_pack("{s:O*}", "text", json_object_get(event->data, "text")),
                 NULL, 0);
}

/* The protocol asks that unknown events be passed over. */
static void dispatch(struct session *session, const struct wyoming_event *event)
{
    static const struct {
        const char *type;
        event_fn *handle;
    } handlers[] = {
        {"describe", on_describe},
        {"ping", on_ping},
        {"transcribe", on_transcribe},
        {"audio-start", on_audio},
        {"audio-chunk", on_audio},
        {"audio-stop", on_audio_stop},
        {"synthesize", on_synthesize},
        {"synthesize-start", on_synthesize_start},
        {"synthesize-chunk", on_synthesize_chunk},
        {"synthesize-stop", on_synthesize_stop},
    };
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (strcmp(handlers[i].type, event->type) == 0)
            handlers[i].handle(session, event);
}

static bool has_open_request(const struct session *session)
{
    return session->listening || session->speaker;
}

/* Between requests. False if the connection should end. */
static bool await_request(struct session *session)
{
    const struct server *server = session->server;
    struct pollfd waits[] = {{.fd = session->socket, .events = POLLIN},
                             {.fd = server->stop_event, .events = POLLIN}};
    int ready;
    do
        ready = poll(waits, 2, (int)server->settings->timeout * 1000);
    while (ready < 0 && errno == EINTR);
    session->began = clock_seconds();
    return ready > 0 && !waits[1].revents;
}

/* What came while the server was speaking is not late. It is counted once, so that a client that
 * keeps sending cannot hold the server. */
static bool has_backlog(struct session *session)
{
    int size;
    if (!session->backlog_counted && ioctl(session->socket, FIONREAD, &size) == 0)
        session->backlog = size;
    session->backlog_counted = true;
    return session->backlog > 0;
}

/* Within a request, of which `unparsed` bytes wait for more. Only audio earns lasting time, so that
 * other events cannot keep a request open. */
static bool await_rest(struct session *session, size_t unparsed)
{
    const struct server *server = session->server;
    double silent_until = clock_seconds() + server->settings->timeout;
    for (;;) {
        bool stopping = server_is_stopping(server);
        double left =
            fmin(silent_until - clock_seconds(),
                 intake_seconds_left(server, session->began, session->audio.size + unparsed));
        if (left <= 0)
            return stopping ? has_backlog(session) || refuse_stopping(&session->refusal)
                            : refuse(&session->refusal, STATUS_BAD_REQUEST,
                                     "the request took too long to arrive (--timeout)");
        struct pollfd waits[] = {{.fd = session->socket, .events = POLLIN},
                                 {.fd = stopping ? -1 : server->stop_event, .events = POLLIN}};
        if (poll(waits, 2, (int)ceil(left * 1000)) > 0 && waits[0].revents)
            return true;
    }
}

/* False at the end of the connection. */
static bool receive_more(struct session *session, struct bytes *input)
{
    bool begun = has_open_request(session) || input->size;
    if (!(begun ? await_rest(session, input->size) : await_request(session)))
        return false;
    if (!bytes_reserve(input, READ_SIZE))
        return refuse_no_memory(&session->refusal);
    ssize_t size = recv(session->socket, input->data + input->size, READ_SIZE, 0);
    if (size <= 0)
        return size < 0 && errno == EINTR;
    input->size += (size_t)size;
    if (session->backlog > 0)
        session->backlog -= size;
    return true;
}

static void converse(struct session *session)
{
    struct bytes input = {0};
    size_t payload_held = 0;
    for (bool open = true; open && !session->refusal.status;) {
        struct wyoming_event event;
        enum wyoming_parse result = wyoming_parse(input.data, input.size, &event);
        if (result == WYOMING_MALFORMED) {
            refuse(&session->refusal, STATUS_BAD_REQUEST, "%s", event.problem);
        } else if (result == WYOMING_INCOMPLETE) {
            session_follow_speech(session);
            open = !session->refusal.status &&
                   session_hold(session, &payload_held, event.payload_size);
            while (open && input.size < event.size)
                open = receive_more(session, &input);
        } else {
            intake_release(session->server, &payload_held);
            dispatch(session, &event);
            json_decref(event.data);
            bytes_drop_front(&input, event.size);
            if (!has_open_request(session))
                session->began = clock_seconds();
        }
    }
    intake_release(session->server, &payload_held);
    bytes_free(&input);
}

static bool send_refusal(struct session *session)
{
    const struct refusal *refusal = &session->refusal;
    if (!refusal->status || refusal->status == STATUS_CLIENT_GONE)
        return false;
    report_debug("Wyoming: %s", refusal->message);
    bool busy = refusal->status == STATUS_TOO_MANY || refusal->status == STATUS_UNAVAILABLE;
    const char *code = refusal->status == STATUS_FAILED ? "failed" : "bad-request";
    return session_send(session, "error",
                        json_pack("{s:o, s:s}", "text", json_from_text(refusal->message), "code",
                                  busy ? "busy" : code),
                        NULL, 0);
}

static void session_free(struct session *session)
{
    struct server *server = session->server;
    close(session->socket);
    session_end_listening(session);
    json_decref(session->voice);
    bytes_free(&session->text);
    free(session);
    server->wyoming_connections--;
}

static void *run_session(void *argument)
{
    struct session *session = argument;
    converse(session);
    if (send_refusal(session))
        peer_drain(session->socket);
    session_free(session);
    return NULL;
}

void wyoming_accept(struct server *server, int socket)
{
    int accepted = accept4(socket, NULL, NULL, SOCK_CLOEXEC);
    if (accepted < 0) {
        if (errno == EMFILE || errno == ENFILE)
            poll(NULL, 0, PAUSE_WITHOUT_FILES_MILLISECONDS);
        return;
    }
    struct session *session = calloc(1, sizeof *session);
    if (!session) {
        close(accepted);
        return;
    }
    session->server = server;
    session->socket = accepted;
    const struct timeval patience = {.tv_sec = server->settings->timeout};
    setsockopt(accepted, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);

    size_t count = ++server->wyoming_connections;
    if (count > server->settings->connections)
        refuse_connection(&session->refusal);
    pthread_t thread;
    if (count <= server->settings->connections + SURPLUS_CONNECTIONS &&
        pthread_create(&thread, NULL, run_session, session) == 0)
        pthread_detach(thread);
    else
        session_free(session);
}
