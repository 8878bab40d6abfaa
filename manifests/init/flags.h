/* shortfin's compiler flag files: flags under the headings all, clip, unet, vae and scheduler. */
#pragma once

#include "runtime/base/words.h"

/* The flags for one part, with quotes read as a shell would. Those before any heading are for all.
 */
sn_status sn_flags_for(sn_words *out, sn_arena *arena, const char *text, const char *part,
                       sn_error *err);
