/* Graph files (docs/graphs.md), and their expansion for one config and one point of the matrix. */
#pragma once

#include "runtime/base/embedded.h"
#include "runtime/base/words.h"
#include "runtime/graph/graph.h"

/* Everything that an expansion can read, so all of the graph that a recipe key needs. */
typedef struct sn_graph_file {
    const sn_json *doc;   /* `doc->text` is the file's contents */
    sn_embedded *sources; /* each file that its `cuda` ops name, under the name that they use */
    size_t source_count;
} sn_graph_file;

/*
 * `name` is a path if it has a dot or a slash, and then a relative one starts at `folder`; else it
 * is a bundled graph's. The result lasts as long as the arena, and threads may share it.
 */
sn_status sn_graph_file_load(const sn_graph_file **out, sn_arena *arena, const char *name,
                             const char *folder, sn_error *err);

typedef struct sn_graph_request {
    const sn_graph_file *file;
    const sn_json *config_doc; /* NULL when the model has no config */
    const cJSON *config;       /* an object in `config_doc`; NULL for its root */
    sn_dtype dtype;
    const sn_axis *axes; /* the matrix's, but for dtype and arch; `pad` comes from the file */
    size_t axis_count;
    bool gguf; /* the weights are a GGUF file, whose names and layouts may differ */
    sn_words functions, outputs; /* the only ones to keep; all when there are none */
} sn_graph_request;

/*
 * The graph lasts as long as the arena and the file. A config that asks for something that the file
 * does not implement is SN_ERR_UNSUPPORTED. Messages name the file, the line and the key.
 */
sn_status sn_graph_expand(const sn_graph **out, sn_arena *arena, const sn_graph_request *request,
                          sn_error *err);

/* The quick part of that: whether the file takes the request's config and axes. */
sn_status sn_graph_check_request(sn_arena *arena, const sn_graph_request *request, sn_error *err);

/* The range that the file allows `axis` under the request's config. Nothing else of it is read. */
sn_status sn_graph_axis_limits(sn_axis *out, sn_arena *arena, const sn_graph_request *request,
                               const char *axis, sn_error *err);

/*
 * What the graph takes from the config, as a package's identity has it (docs/formats.md). `read`
 * gets each value that an expansion would look at, under its dotted path.
 */
const cJSON *sn_graph_config_terms(cJSON *read, sn_arena *arena, const sn_graph_request *request);
