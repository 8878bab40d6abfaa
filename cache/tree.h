/* Folders in the store: an object for each file, and one for the listing that names them. */
#pragma once

#include "cache/store.h"

typedef struct sn_member {
    const char *name; /* a safe relative path; one that ends in "/" is an empty folder */
    sn_object object; /* none for an empty folder */
} sn_member;

typedef struct sn_tree {
    sn_member *members; /* sorted by name */
    size_t count;
} sn_tree;

void sn_tree_sort(sn_tree *tree);

/* Reads a listing from the store. It may have come from a server: unsafe names are refused. */
sn_status sn_tree_read(sn_tree *out, sn_arena *arena, sn_store *store, const sn_digest *listing,
                       sn_error *err);

/* The rest take a file as well as a folder. */

/* Moves what is at `path`, a scratch name, into the store. A link stands for the file it names. */
sn_status sn_tree_take(sn_object *out, sn_store *store, const char *path, sn_error *err);
/* The same, but stores copies of what is at any path. */
sn_status sn_tree_copy(sn_object *out, sn_store *store, const char *path, sn_error *err);
/* What sn_tree_take would give, with nothing moved or stored. */
sn_status sn_tree_measure(sn_object *out, sn_store *store, const char *path, sn_error *err);
/* sn_store_check on the object and on every member. */
sn_status sn_tree_check(sn_store *store, const sn_object *object, sn_error *err);
/* sn_store_link of a checked object and every member. */
sn_status sn_tree_link(sn_store *store, const sn_object *object, const char *path, sn_error *err);

/* Changes with anything at `path` inside `folder`, which is open as `at`; 0 if nothing is there. */
int64_t sn_tree_signature(int at, const char *folder, const char *path);
