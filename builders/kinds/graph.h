/* A graph model's parts, for the builder and for the tuner. */
#pragma once

#include "builders/builder.h"
#include "builders/kernels.h"
#include "manifests/expand.h"
#include "runtime/package/package.h"

/* The item's graph file, config, dtype, axes and outputs. */
sn_status sn_graph_task_request(sn_graph_request *out, const sn_task *task, sn_error *err);
/* Its target and pins; the graph and the tuned choices are left to the caller. */
sn_compile_request sn_graph_task_target(const sn_task *task);

/* Compiles the program's kernels, and gives the contents their plan and cubins. `report` may be
 * NULL. */
sn_status sn_graph_task_link(sn_package_contents *out, sn_cubin **report, const sn_task *task,
                             const sn_program *program, sn_error *err);

sn_status sn_graph_task_identity(sn_identity *out, const sn_task *task,
                                 const sn_graph_request *request, sn_error *err);

/* A config file by path or URL, which is read or downloaded once for the build. */
sn_status sn_build_config(const sn_json **out, sn_build *build, const char *location,
                          const char *version, sn_error *err);
