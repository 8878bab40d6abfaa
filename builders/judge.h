/* Whether an artifact is current. Building, a dry run and `explain` all ask here. */
#pragma once

#include "builders/builder.h"

/* Whether one stat of the output folder's `file` shows it to be as stamped. */
const struct sn_stamp *sn_judge_stamp(const sn_build *build, const char *file);
/* Whether the output folder's `file` is the object, however much reading that takes. */
bool sn_judge_file(sn_build *build, sn_arena *arena, const char *file, const sn_object *object);

/*
 * Each makes the item SN_KEPT and yields true if it can. The first looks only at its stamp. The
 * second also looks in the store, and if it fails in a dry run gives the item its reason.
 */
bool sn_judge_quickly(sn_item *item, const sn_task *task);
bool sn_judge(sn_item *item, const sn_task *task);

/*
 * Once the build has `fetched`: takes back the keeping of an item that was compiled here from other
 * bytes than those that it needs now have, or may come to have. Yields whether it left the item
 * alone.
 */
bool sn_judge_needs(sn_item *item, const sn_task *task);
