/* From a manifest to the items of a build. */
#pragma once

#include "builders/build.h"

/* Loads the manifest, and makes an item of each artifact that the filter chooses. */
sn_status sn_build_select(sn_build *build, sn_error *err);
/* Gives the selected items their recipe keys, checkpoints and pins. It may download a config. */
sn_status sn_build_plan(sn_build *build, sn_error *err);
