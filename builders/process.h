/* Running other programs, each in a process group of its own. Threads may call these at once. */
#pragma once

#include "runtime/base/words.h"

typedef struct sn_process {
    sn_words args;      /* the first is looked for on the environment's PATH */
    sn_words env;       /* with none, this process's own */
    const char *folder; /* NULL for the current one */
    double patience;    /* seconds of silence after which it is killed; 0 for any */
    /* Optional: gets each whole line as it comes. What it takes, by yielding true, is not output.
     */
    bool (*line)(void *user, const char *line);
    void *user;
    const char *output; /* set to stdout and stderr together; of a long one, the two ends */
} sn_process;

/*
 * An exit that is not 0 is SN_ERR_FAILED, with how it ended and what it said. If this process is
 * killed meanwhile, the program's group gets SIGTERM, unless descriptors were running short.
 */
sn_status sn_process_run(sn_process *process, sn_arena *arena, sn_error *err);

/* The program's path, or NULL. `search` is a value of PATH, and may be NULL. */
const char *sn_process_find(sn_arena *arena, const char *name, const char *search);
/* This program's own path. */
const char *sn_process_self(sn_arena *arena);

/* Ends every running program, for a process that is about to die. No call returns after this. */
void sn_process_stop_all(void);
