/* Compiling on a Slurm cluster: a job array whose tasks publish to the build's first remote. */
#pragma once

#include "builders/build.h"

/*
 * `survey` is a dry run, and what it would compile is dealt among up to `tasks` tasks. This waits
 * for them, and notes each that fails with the end of its log. The nodes must see the project, the
 * output folder and this program at the same paths.
 */
sn_status sn_slurm_run(sn_build *survey, size_t tasks, sn_error *err);
