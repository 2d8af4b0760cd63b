/* The open HTTP connections, and how long each has kept the server waiting. libmicrohttpd notices
 * only silence, so a client that sent a byte now and then could stay for ever. */
#pragma once

#include "cli/serve/server.h"

struct http_peer {
    struct http_peer *next;
    int socket;
    atomic_bool surplus;    /* it came past the limit, and has not been let in since */
    _Atomic double began;   /* to send the headers or the body; 0 while it owes neither */
    atomic_size_t received; /* of that body */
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

void http_peer_start_clock(struct http_peer *peer);
void http_peer_stop_clock(struct http_peer *peer);
