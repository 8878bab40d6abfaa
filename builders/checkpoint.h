/* Weights: finding a checkpoint's files, and bringing them into the store. */
#pragma once

#include "builders/build.h"

/* The build's checkpoint that a model calls `name`. With NULL, none unless stand-ins were asked
 * for. */
sn_checkpoint *sn_checkpoint_find(sn_build *build, const char *name);

/* Finds its files and their hashes, downloading no more than that takes. */
sn_status sn_checkpoint_measure(sn_checkpoint *checkpoint, sn_build *build, sn_error *err);
/* The same, and stores each file that the output folder lacks. It sets the checkpoint's action. */
sn_status sn_checkpoint_bring(sn_checkpoint *checkpoint, sn_build *build, sn_error *err);
