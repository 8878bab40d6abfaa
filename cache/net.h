/* What all of one run's transfers share: connections, progress, and the hosts known to be down. */
#pragma once

#include <stdbool.h>

#include "runtime/base/arena.h"

/* Beside SN_ERR_NOT_FOUND, a miss, these say why a server gave nothing. libsn returns neither. */
#define SN_ERR_DENIED ((sn_status)100)
#define SN_ERR_OUTAGE ((sn_status)101)

enum { SN_FILES_AT_ONCE = 24 };

/* The hooks may be NULL. Any thread may call them, one at a time. */
typedef struct sn_net_options {
    bool offline;
    void (*note)(void *user, const char *line);
    /* Bytes moved and expected so far. `total` grows as sizes are learnt. */
    void (*progress)(void *user, int64_t done, int64_t total);
    void *user;
} sn_net_options;

/* Threads may share it. */
typedef struct sn_net sn_net;

/* Loads and opens nothing. It lasts as long as the arena. */
sn_net *sn_net_new(sn_arena *arena, const sn_net_options *options);
bool sn_net_offline(const sn_net *net);

void sn_net_note(sn_net *net, const char *format, ...) SN_PRINTF(2, 3);
/* Adds to the bytes moved and expected. */
void sn_net_count(sn_net *net, int64_t done, int64_t total);

/* Remembers trouble with `place` for the rest of the run. True for the first to report it. */
bool sn_net_report(sn_net *net, const char *place, const char *message);
/* What was reported of `place`, or NULL. */
const char *sn_net_trouble(sn_net *net, const char *place);

/* Takes one of the connections that large files share for their ranges, if one is free. */
bool sn_net_borrow(sn_net *net);
void sn_net_repay(sn_net *net);

/* Idle sets of open connections. Taking yields NULL when there is none. */
void *sn_net_take_session(sn_net *net);
void sn_net_keep_session(sn_net *net, void *session, void (*release)(void *));

/* Copies text into memory that lasts as long as `net`. */
const char *sn_net_keep(sn_net *net, const char *text);

/* The first of the environment variables that is set and not empty, or NULL. */
#define sn_env(...) sn_env_first((const char *const[]){__VA_ARGS__, NULL})
const char *sn_env_first(const char *const *names);
