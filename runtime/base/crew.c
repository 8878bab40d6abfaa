#include "runtime/base/crew.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { MOST_THREADS = 512 };

typedef struct crew {
    sn_turn *turn;
    void *user;
    size_t count;
    atomic_size_t next;
    atomic_bool failed;
    sn_status status; /* these two are written by the first to fail */
    sn_error *err;
} crew;

static void *serve(void *item)
{
    crew *c = item;

    for (size_t i; !c->failed && (i = c->next++) < c->count;) {
        sn_arena scratch = {0};
        sn_error err;
        sn_status st = c->turn(c->user, i, &scratch, &err);

        if (st && !atomic_exchange(&c->failed, true))
            c->status = sn_fail(c->err, st, "%s", err.message);
        sn_arena_free(&scratch);
    }
    return NULL;
}

sn_status sn_crew_run(size_t count, size_t threads, sn_turn *turn, void *user, sn_error *err)
{
    crew c = {.turn = turn, .user = user, .count = count, .err = err};
    pthread_t others[MOST_THREADS];
    size_t started = 0;

    while (started < MOST_THREADS && started + 1 < threads && started + 1 < count &&
           !pthread_create(&others[started], NULL, serve, &c))
        started++;
    serve(&c);
    while (started)
        pthread_join(others[--started], NULL);
    return c.status;
}
