/* Paths and folders. */
#pragma once

#include <stdbool.h>

#include "runtime/base/arena.h"

/* Whether `name` stays inside a folder: relative, with no empty, "." or ".." part or control byte.
 */
bool sn_path_is_safe(const char *name);

/* What follows the last slash. */
const char *sn_path_name(const char *path);
/* What comes before it; "." when there is none. */
const char *sn_path_folder(sn_arena *arena, const char *path);
/* `path` itself if it is absolute. */
const char *sn_path_join(sn_arena *arena, const char *folder, const char *path);

/* The same path with no empty or "." part, and ".." only where it climbs above a relative start. */
const char *sn_path_normalise(sn_arena *arena, const char *path);

/* These two take normalised absolute paths. */
bool sn_path_is_under(const char *path, const char *folder);
const char *sn_path_relative(sn_arena *arena, const char *folder, const char *path);

/* Makes every folder that comes before a slash in `path`. */
sn_status sn_path_make_parents(const char *path, sn_error *err);
/* Removes a file, or a folder and all in it, as far as it can. It follows no link. */
void sn_path_remove(const char *path);
/* Renames, making the folders that `to` needs and riding out a network file system's hiccups. */
sn_status sn_rename(const char *from, const char *to, sn_error *err);
