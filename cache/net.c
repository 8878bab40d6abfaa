#include "cache/net.h"

#include <pthread.h>
#include <stdlib.h>

#include "runtime/base/map.h"

/* Each file in transfer has one connection, and may borrow more. */
enum { SPARE_CONNECTIONS = 31 };

struct sn_net {
    sn_net_options options;
    pthread_mutex_t mutex; /* guards the rest */
    sn_arena arena;
    sn_map troubles;
    int64_t done, total;
    int borrowed;
    void *sessions[SN_FILES_AT_ONCE];
    size_t session_count;
    void (*release_session)(void *);
};

static void release(void *item)
{
    sn_net *net = item;

    while (net->session_count)
        net->release_session(net->sessions[--net->session_count]);
    sn_arena_free(&net->arena);
}

sn_net *sn_net_new(sn_arena *arena, const sn_net_options *options)
{
    sn_net *net = SN_NEW(arena, sn_net, 1);

    *net = (sn_net){.options = *options, .mutex = PTHREAD_MUTEX_INITIALIZER};
    sn_arena_own(arena, net, release, NULL);
    return net;
}

bool sn_net_offline(const sn_net *net)
{
    return net->options.offline;
}

void sn_net_note(sn_net *net, const char *format, ...)
{
    va_list args;

    if (!net->options.note)
        return;
    pthread_mutex_lock(&net->mutex);
    va_start(args, format);
    net->options.note(net->options.user, sn_arena_vprintf(&net->arena, format, args));
    va_end(args);
    pthread_mutex_unlock(&net->mutex);
}

void sn_net_count(sn_net *net, int64_t done, int64_t total)
{
    if (!net->options.progress || !(done || total))
        return;
    pthread_mutex_lock(&net->mutex);
    net->options.progress(net->options.user, net->done += done, net->total += total);
    pthread_mutex_unlock(&net->mutex);
}

const char *sn_net_keep(sn_net *net, const char *text)
{
    pthread_mutex_lock(&net->mutex);
    text = sn_arena_strdup(&net->arena, text);
    pthread_mutex_unlock(&net->mutex);
    return text;
}

bool sn_net_report(sn_net *net, const char *place, const char *message)
{
    sn_arena *arena = &net->arena;
    bool first;

    pthread_mutex_lock(&net->mutex);
    if ((first = !sn_map_get(&net->troubles, place)))
        *sn_map_slot(&net->troubles, arena, sn_arena_strdup(arena, place)) =
            sn_arena_strdup(arena, message);
    pthread_mutex_unlock(&net->mutex);
    return first;
}

const char *sn_net_trouble(sn_net *net, const char *place)
{
    const char *message;

    pthread_mutex_lock(&net->mutex);
    message = sn_map_get(&net->troubles, place);
    pthread_mutex_unlock(&net->mutex);
    return message;
}

bool sn_net_borrow(sn_net *net)
{
    bool spare;

    pthread_mutex_lock(&net->mutex);
    spare = net->borrowed < SPARE_CONNECTIONS;
    net->borrowed += spare;
    pthread_mutex_unlock(&net->mutex);
    return spare;
}

void sn_net_repay(sn_net *net)
{
    pthread_mutex_lock(&net->mutex);
    net->borrowed--;
    pthread_mutex_unlock(&net->mutex);
}

void *sn_net_take_session(sn_net *net)
{
    void *session;

    pthread_mutex_lock(&net->mutex);
    session = net->session_count ? net->sessions[--net->session_count] : NULL;
    pthread_mutex_unlock(&net->mutex);
    return session;
}

void sn_net_keep_session(sn_net *net, void *session, void (*release_session)(void *))
{
    pthread_mutex_lock(&net->mutex);
    net->release_session = release_session;
    if (net->session_count < SN_COUNT(net->sessions))
        net->sessions[net->session_count++] = session;
    else
        release_session(session);
    pthread_mutex_unlock(&net->mutex);
}

const char *sn_env_first(const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);

        if (value && *value)
            return value;
    }
    return NULL;
}
