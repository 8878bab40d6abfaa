/* What makes each kind of model. */
#pragma once

#include "builders/build.h"
#include "builders/process.h"
#include "cache/key.h"
#include "manifests/template.h"

/* One call on one item. */
typedef struct sn_task {
    sn_build *build;
    const sn_item *item;
    sn_scope scope;  /* for its templates */
    sn_arena *arena; /* freed soon after the call */
    /* If not NULL, set to the path of any source that is no longer as the build first saw it. */
    const char **changed;
} sn_task;

typedef struct sn_builder {
    sn_model_kind kind; /* first, so that a model's kind is its builder */
    /* Adds the recipe's fields beyond version, names, axes and needs. The build's mutex is held. */
    sn_status (*key)(sn_key *key, const sn_task *task, sn_error *err);
    /* Puts the artifact in the store. */
    sn_status (*make)(sn_object *out, const sn_task *task, sn_error *err);
    /* Names what would compile it here, or yields NULL if that is not installed. May be NULL. */
    const char *(*identify)(const sn_task *task);
    /* Where its very bytes lie, for a lock file; or NULL. May be NULL. */
    const char *(*location)(const sn_task *task);
    /* Making it is a download: `fetch` does so too, it takes no compile slot, and is "fetched". */
    bool downloads;
} sn_builder;

/* Each row is a builder, which a file under kinds/ defines as sn_builder_NAME. */
#define SN_BUILDERS(X) X(graph) X(source) X(command) X(url)

#define SN_BUILDER_DECLARE(name) extern const sn_builder sn_builder_##name;
SN_BUILDERS(SN_BUILDER_DECLARE)

extern const sn_model_kind *const sn_model_kinds[]; /* theirs, ended by NULL */

const sn_builder *sn_builder_of(const sn_model *model);

sn_task sn_task_make(sn_build *build, const sn_item *item, sn_arena *arena);
/* The member `name` of the model's entry, or NULL. */
const cJSON *sn_task_get(const sn_task *task, const char *name);
/* Puts the manifest's file, line and key before the message: of that member, or else of the model.
 */
sn_status sn_task_blame(const sn_task *task, const char *name, sn_status status, sn_error *err);

/* The item's recipe key. `fields` may be NULL. */
sn_status sn_task_recipe(sn_digest *out, cJSON *fields, const sn_task *task, sn_error *err);
/* Adds the member `name`, if the entry has it, with its placeholders filled. */
void sn_task_key(sn_key *key, const sn_task *task, const char *name);
/* Adds a URL so that its secrets count, and are not kept. */
void sn_task_key_url(sn_key *key, const sn_task *task, const char *label, const char *url);
/* Adds the contents of a file or folder, which the manifest calls `path`. */
sn_status sn_task_key_file(sn_key *key, const sn_task *task, const char *path, sn_error *err);
/* Adds those of each of the model's `inputs`. */
sn_status sn_task_key_inputs(sn_key *key, const sn_task *task, sn_error *err);

/* Runs a compiler once one of the build's slots is free. */
sn_status sn_build_spawn(sn_build *build, sn_process *process, sn_arena *arena, sn_error *err);
