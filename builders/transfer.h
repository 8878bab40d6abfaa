/*
 * Where a build meets the lock file, remotes and URLs. Threads may call all but the first at once.
 * In a dry run they store nothing.
 */
#pragma once

#include "builders/builder.h"

/* Called once the items have their recipes: sets the pins that the lock file has for them. */
sn_status sn_transfer_pin(sn_build *build, sn_error *err);

/* Whether sn_transfer_fetch has anywhere to look for the item. */
bool sn_transfer_offers(const sn_build *build, const sn_item *item);

/*
 * Brings the item into the store from a remote or its `prebuilt` URL, and sets `from` to that
 * place, redacted. SN_ERR_NOT_FOUND, whose message says where it looked, lets the build compile it;
 * any other failure fails the item. A dry run only asks whether it is there.
 */
sn_status sn_transfer_fetch(sn_object *out, const char **from, const sn_task *task, sn_error *err);

/*
 * Brings the config or weight file at `url` into the store. If `object` has a hash it is a pin,
 * which a remote may serve too. What was got under the build's version needs no connection. A dry
 * run calls it only for configs, and then it does store them.
 */
sn_status sn_transfer_source(sn_object *object, sn_build *build, sn_arena *arena, const char *url,
                             sn_error *err);
