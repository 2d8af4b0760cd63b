/* The open HTTP connections, and how long each has kept the server waiting. libmicrohttpd's own
 * timeout is not used: a byte now and then would defeat it, and version 1.0.1 cannot pause it while
 * the server works. */
#pragma once

#include "cli/serve/server.h"

enum http_awaited {
    AWAIT_NOTHING, /* the server is at work */
    AWAIT_HEADERS,
    AWAIT_BODY,
    AWAIT_READING, /* of the last part of the reply */
};

struct http_peer {
    struct http_peer *next;
    int socket;
    atomic_bool surplus; /* it came past the limit, and has not been let in since */
    _Atomic enum http_awaited awaited;
    _Atomic double began, heard; /* that wait, and its last progress */
    atomic_size_t received;      /* of the body */
};

struct http_peers {
    struct server *server;
    pthread_mutex_t lock;
    struct http_peer *first;
};

/* Starts waiting for its headers. NULL when out of memory. */
struct http_peer *http_peers_add(struct http_peers *peers, int socket);
/* Before its socket is closed. Takes NULL. */
void http_peers_remove(struct http_peers *peers, struct http_peer *peer);
/* Shuts their sockets down, which ends their threads. */
void http_peers_drop_overdue(struct http_peers *peers);

void http_peer_await(struct http_peer *peer, enum http_awaited awaited);
void http_peer_count_body(struct http_peer *peer, size_t size);
