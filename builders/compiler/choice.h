/* Choosing tiles: by pin, else by tuning, else by the cost model. */
#pragma once

#include "builders/compiler/kind.h"

/* A tile, for up to so many rows. */
typedef struct sn_stretch {
    const sn_tile *tile;
    int64_t rows;
} sn_stretch;

typedef struct sn_choice {
    sn_site site;
    sn_stretch *stretches; /* rising; the last also takes all that is beyond it */
    size_t count;
} sn_choice;

/* Starts with only its request and program. */
typedef struct sn_chooser {
    const sn_compile_request *request;
    sn_program *program; /* gets the sites */
    sn_map choices;
} sn_chooser;

/* Jobs that repeat one site get the same choice. */
sn_status sn_choose(sn_choice **out, sn_chooser *chooser, const sn_lowering *l, const sn_job *job,
                    const sn_job_summary *summary);
/* Refuses a pin that named no site. */
sn_status sn_chooser_finish(const sn_chooser *chooser, sn_arena *arena, sn_error *err);
