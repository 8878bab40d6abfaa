/* Getting an artifact without making it: from a remote, or from its `prebuilt` URL. */
#pragma once

#include "builders/builder.h"

/*
 * Brings the item into the store. SN_ERR_NOT_FOUND says where it looked; another failure is the
 * first place that could not say. A dry run only asks whether it is there.
 */
sn_status sn_prebuilt_fetch(sn_object *out, const sn_task *task, sn_error *err);

/* The item's `prebuilt` URL. SN_ERR_NOT_FOUND if it has none, or one for another command. */
sn_status sn_prebuilt_url(const char **out, const sn_task *task, sn_error *err);

/* What `prebuilt.digest` must be for a model with this `command`, placeholders unfilled. */
sn_digest sn_prebuilt_digest(sn_arena *arena, const cJSON *command);

/* A URL as it is, and a path as the manifest means it. */
const char *sn_build_location(sn_arena *arena, const sn_build *build, const char *text);
