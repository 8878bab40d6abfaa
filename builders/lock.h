/* The lock file (docs/formats.md): pins for a manifest's build, or a whole build by itself. */
#pragma once

#include "builders/build.h"

/*
 * Pins the planned items whose recipes match, and notes those that do not. Under `locked` such an
 * item is an error, and so is having no lock file.
 */
sn_status sn_lock_pin(sn_build *build, sn_error *err);

/* Selects and plans from the lock file, with no manifest. */
sn_status sn_lock_plan(sn_build *build, sn_error *err);

/* Asks the remotes about a build that was planned `unpinned`, and writes what they hold. */
sn_status sn_lock_write(sn_build *build, sn_error *err);
/* Fails, naming what differs, unless that would change nothing. Offline it compares only recipes.
 */
sn_status sn_lock_check(sn_build *build, sn_error *err);

/* What the two halves share. */
enum { SN_LOCK_FORMAT = 1 };
sn_status sn_lock_load(const sn_json **out, sn_map *by_stem, sn_build *build, sn_error *err);
/* Ends the message with the first few names. */
void sn_lock_list(sn_error *err, sn_words names);
/* A lock file's remotes come last, and not at all where one that has its secrets is there already.
 */
sn_status sn_lock_add_remotes(sn_build *build, const sn_json *doc, sn_error *err);
