/* What makes each kind of model. A builder is one file, and one row in builder.c. */
#pragma once

#include "builders/build.h"
#include "cache/key.h"
#include "manifests/template.h"

/* One call on one item. */
typedef struct sn_task {
    sn_build *build;
    const sn_item *item;
    sn_scope scope;  /* for its templates */
    sn_arena *arena; /* freed soon after the call */
} sn_task;

typedef struct sn_builder {
    /* Making it is a download: `fetch` does so too, it takes no compile slot, and is "fetched". */
    bool downloads;
    /* Adds the recipe's fields beyond version, names, axes and needs. Never run side by side. */
    sn_status (*key)(sn_key *key, const sn_task *task, sn_error *err);
    /* Names what would compile it here, or yields NULL if that is not installed. May be NULL. */
    const char *(*identify)(const sn_task *task);
    /* Puts the artifact in the store. */
    sn_status (*make)(sn_object *out, const sn_task *task, sn_error *err);
} sn_builder;

extern const sn_builder sn_builder_graph, sn_builder_source, sn_builder_command, sn_builder_url;

const sn_builder *sn_builder_of(const sn_model *model);

sn_task sn_task_make(sn_build *build, const sn_item *item, sn_arena *arena);
/* The member `name` of the model's entry, or NULL. */
const cJSON *sn_task_get(const sn_task *task, const char *name);
/* Adds that member, if the entry has it, with its placeholders filled. */
void sn_task_key(sn_key *key, const sn_task *task, const char *name);
