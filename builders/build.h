/*
 * A build: for each chosen artifact keep what is current, else fetch it, else compile it, and then
 * put them all in the output folder. Open it, select and plan (plan.h), run and place, in that
 * order, and survey it before the run.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "cache/remote.h"
#include "manifests/filter.h"
#include "runtime/base/map.h"
#include "runtime/package/index.h"

typedef enum sn_mode {
    SN_MODE_BUILD,
    SN_MODE_FETCH,   /* never compiles */
    SN_MODE_COMPILE, /* never takes a prebuilt artifact */
} sn_mode;

typedef enum sn_action { SN_PENDING, SN_KEPT, SN_FETCHED, SN_COMPILED, SN_FAILED } sn_action;

/* "kept", "fetched" and so on, by sn_action. */
extern const char *const sn_action_names[];

typedef struct sn_weight_file {
    const char *location; /* a URL or an absolute path; NULL if only a remote has it */
    const char *name;     /* inside the checkpoint */
    sn_object object;     /* a hash that is set before the run is a pin */
    const char *file;     /* inside the output folder */
    bool placed;
} sn_weight_file;

/* A checkpoint, which all the artifacts that name it share. */
typedef struct sn_checkpoint {
    const char *name;      /* as the manifest has it, redacted */
    const char *location;  /* a URL or an absolute path; NULL for stand-ins */
    sn_weight_file *files; /* the run finds them, unless a lock file has given them */
    size_t file_count;
    sn_action action;
} sn_checkpoint;

/* One artifact in one build. */
typedef struct sn_item {
    const sn_artifact *artifact;
    sn_digest recipe;
    const sn_object *pin;   /* the only bytes that will do; else NULL */
    const char *pinned_url; /* where the lock file says that they came from; may be NULL */
    sn_checkpoint *weights; /* NULL when it has none */
    bool skipped;           /* the run leaves it alone */

    /* Filled by the run; in a dry run, with what it would do. */
    sn_action action;
    sn_object object;
    const char *reason;   /* why it was not current; only a dry run says */
    const char *compiler; /* what compiled it here, perhaps ""; NULL if it was fetched */
    bool placed, stamped; /* the output folder has it already, and a stamp says so */
    bool unsettled;       /* a source changed while it was made, so no key stands for it */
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
    bool forced;              /* compile again even what is current */
    bool unpinned, unstamped; /* pay no heed to the lock file; to the stamps */

    void (*note)(void *user, const char *line);
    /* Once for each item that took any work: `done` of `total` such are now finished. */
    void (*finished)(void *user, const sn_item *item, size_t done, size_t total, double seconds);
    void (*moved)(void *user, int64_t done, int64_t total); /* bytes of transfers */
    void *user;
} sn_build_options;

typedef struct sn_build {
    sn_build_options options; /* with `jobs` filled in */
    const char *out;          /* absolute */
    int out_fd;               /* negative while there is no such folder */
    sn_store *store;
    sn_net *net;
    sn_remotes remotes;
    const sn_manifest *manifest; /* NULL when planned from a lock file */
    const char *name, *version;  /* the manifest's or the lock file's */

    const sn_artifact *artifacts; /* all, chosen or not */
    size_t artifact_count;
    sn_item *items; /* in matrix order */
    size_t item_count;
    sn_item **item_of; /* by artifact */
    bool whole;        /* no filter left anything out, so what else the index lists is dropped */
    sn_checkpoint **checkpoints;
    size_t checkpoint_count;
    bool fetched; /* the run has fetched all that it will, so an item may look at what it needs */
    sn_map stamps;
    sn_arena stamp_arena;

    sem_t slots; /* one for each compiler that may run */
    /* During a run, hold `mutex`, which is recursive, to use `arena` or `known`. */
    sn_arena *arena;
    pthread_mutex_t mutex, voice;
    sn_map known; /* what is worked out once for all items, by a key that says what it is */
} sn_build;

/* Writes no file. The build closes with the arena. */
sn_status sn_build_open(sn_build **out, sn_arena *arena, const sn_build_options *options,
                        sn_error *err);

/* Reads the output folder's stamps. Another thread may do this while the build is planned. */
void sn_build_survey(sn_build *build);
/* Makes an item of each artifact that the filter chooses. */
sn_status sn_build_choose(sn_build *build, const sn_artifact *artifacts, size_t count,
                          sn_error *err);

/*
 * Brings every item and checkpoint into the store, unless the output folder has it. Failures are
 * noted as they happen, and the result only counts them.
 */
sn_status sn_build_run(sn_build *build, sn_error *err);
/* Puts what succeeded in the output folder, the index last. */
sn_status sn_build_place(sn_build *build, sn_error *err);
/* An index of the items that succeeded, and nothing else. */
sn_index sn_build_index(const sn_build *build, sn_arena *arena);

/* Makes sure that the store has what the run found, at worst by copying the output folder's `file`.
 */
sn_status sn_build_stock(sn_build *build, sn_arena *arena, const sn_object *object,
                         const char *file, sn_error *err);

/* The item of one of the build's artifacts; NULL if it was not chosen. */
sn_item *sn_build_item(const sn_build *build, const sn_artifact *artifact);
/* Whether the item and its weights are ready to be placed. */
bool sn_item_succeeded(const sn_item *item);

/* Any thread may call these. The copy lasts as long as the build. */
void sn_build_note(sn_build *build, const char *format, ...) SN_PRINTF(2, 3);
const char *sn_build_keep(sn_build *build, const char *text);
/* An entry of `known`, or NULL. */
void *sn_build_recall(sn_build *build, const char *key);
void sn_build_learn(sn_build *build, const char *key, const void *value);

/* sn_store_lock, with a note that names `what` if another process has to be waited for. */
void sn_build_lock(sn_build *build, sn_arena *arena, const sn_digest *key, const char *what);

/* The file beside the manifest that has its name and this extension: "lock", "tune". */
const char *sn_build_companion(const sn_build *build, const char *extension);
