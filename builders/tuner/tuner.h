/*
 * The tuner. A candidate is the whole model with one site's tile changed, timed as a CUDA graph
 * beside the model as it stands, so that caches and the overlap of neighbouring kernels count.
 */
#pragma once

#include "builders/build.h"
#include "builders/tuner/sweep.h"

/*
 * Tunes one graph item, and saves its winners in the tuning file. A dry run needs no card, and
 * gives `swept` every tile with its estimate.
 */
sn_status sn_tune(const sn_tuner *tuner, sn_build *build, const sn_item *item, sn_error *err);
