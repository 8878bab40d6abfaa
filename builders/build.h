/*
 * A build: for each chosen artifact keep what is current, else fetch it, else compile it, and then
 * put them all in the output folder. Open it, plan it, run it and place it, in that order.
 */
#pragma once

#include <pthread.h>

#include "cache/net.h"
#include "cache/store.h"
#include "manifests/filter.h"
#include "runtime/base/map.h"

typedef enum sn_mode {
    SN_MODE_BUILD,
    SN_MODE_FETCH,   /* never compiles */
    SN_MODE_COMPILE, /* never takes a prebuilt artifact */
} sn_mode;

typedef enum sn_action { SN_PENDING, SN_KEPT, SN_FETCHED, SN_COMPILED, SN_FAILED } sn_action;

/* "kept", "fetched" and so on, by sn_action. */
extern const char *const sn_action_names[];

typedef struct sn_weight_file {
    const char *location; /* a URL, or an absolute path */
    const char *name;     /* its file name */
    sn_object object;     /* a hash that is set before the run is a pin */
} sn_weight_file;

/* A checkpoint, which all the artifacts that name it share. */
typedef struct sn_checkpoint {
    const char *location;  /* a safetensors file or the index of its shards; NULL for stand-ins */
    sn_weight_file *files; /* the run finds them, unless a lock file has given them */
    size_t file_count;
    sn_action action;
} sn_checkpoint;

/* One artifact in one build. */
typedef struct sn_item {
    const sn_artifact *artifact;
    sn_digest recipe;
    const sn_object *pin;   /* the only bytes that will do; else NULL */
    sn_checkpoint *weights; /* NULL when it has none */

    /* Filled by the run; in a dry run, with what it would do. */
    sn_action action;
    sn_object object;
    const char *reason;   /* why it was not current; only a dry run says */
    const char *origin;   /* "compiled" or "fetched", in this build or an earlier one */
    const char *compiler; /* as in its record */
    bool placed;          /* the output folder has it already */
} sn_item;

/* The hooks may be NULL. Any thread may call them, one at a time. */
typedef struct sn_build_options {
    const char *manifest, *out;
    const char *cache; /* NULL for the default store */
    sn_filter filter;
    sn_words remotes; /* to try before the manifest's */
    sn_mode mode;
    int jobs; /* 0 for as many as the machine allows */
    bool keep_going, dry_run, locked, offline, splat;

    void (*note)(void *user, const char *line);
    /* Once for each item that took any work: `done` of `total` such are now finished. */
    void (*finished)(void *user, const sn_item *item, size_t done, size_t total, double seconds);
    void (*moved)(void *user, int64_t done, int64_t total); /* bytes of transfers */
    void *user;
} sn_build_options;

typedef struct sn_build {
    sn_build_options options; /* with `jobs` filled in */
    sn_store *store;
    sn_net *net;
    const sn_manifest *manifest; /* NULL when planned from a lock file */
    const char *name, *version;  /* the manifest's or the lock file's */

    sn_item *items; /* in matrix order */
    size_t item_count;
    bool whole; /* no filter left anything out, so what else the index lists is dropped */
    sn_checkpoint **checkpoints;
    size_t checkpoint_count;

    struct sn_transfer *transfer; /* transfer.c's own */

    /* During a run, hold `mutex` to use `arena`. */
    sn_arena *arena;
    pthread_mutex_t mutex;
    struct sn_build_state *state;
} sn_build;

/* Touches no file. The build closes with the arena. */
sn_status sn_build_open(sn_build **out, sn_arena *arena, const sn_build_options *options,
                        sn_error *err);

/* Loads the manifest, and makes an item of each artifact that the filter chooses. */
sn_status sn_build_select(sn_build *build, sn_error *err);
/* Gives the selected items their recipe keys and checkpoints. It may download a config. */
sn_status sn_build_plan(sn_build *build, sn_error *err);

/*
 * Brings every item and checkpoint into the store, unless the output folder has it. Failures are
 * noted as they happen, and the result only counts them. Items that come from a lock file have no
 * manifest entry, and need a pin.
 */
sn_status sn_build_run(sn_build *build, sn_error *err);
/* Puts what succeeded in the output folder, the index last. */
sn_status sn_build_place(sn_build *build, sn_error *err);

/* The item of an artifact of the build's manifest; NULL if it was not chosen. */
sn_item *sn_build_item(const sn_build *build, const sn_artifact *artifact);

/* Any thread may call these two. The copy lasts as long as the build. */
void sn_build_note(sn_build *build, const char *format, ...) SN_PRINTF(2, 3);
const char *sn_build_keep(sn_build *build, const char *text);

/* sn_store_lock, with a note that names `what` if another process has to be waited for. */
void sn_build_lock(sn_build *build, sn_arena *arena, const sn_digest *key, const char *what);
